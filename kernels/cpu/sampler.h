#pragma once

#include <span>

#include "kernels/cpu/logit_row.h"
#include "kernels/cpu/shortlist.h"
#include "kernels/sampling.h"

namespace ternd::cpu {

// Draws from rows of logits without sorting the vocabulary. It owns its scratch memory, so each
// thread needs its own, and it allocates only when the vocabulary grows.
class Sampler {
 public:
  // reference::sample specifies the result.
  SampledToken sample(std::span<const float> logits, const SampleRequest& request);

 private:
  void adjust(std::span<const LogitAdjustment> adjustments);
  Rank end_of_top(const SampleRequest& request, Rank leader);
  Token choose(const SampleRequest& request, Rank leader);
  void make_shortlist(const SampleRequest& request, Rank leader);
  void choose_from_shortlist(const SampleRequest& request, Rank leader, SampledToken& result);

  LogitRow row_;
  Shortlist shortlist_;
};

}  // namespace ternd::cpu
