#pragma once

// Sampling on the device, so that only the chosen tokens return to the host. ranked_row.cuh answers
// questions about a row's likeliest tokens, shortlist.cuh narrows them down for the rarer
// samplers, and sampler.cu draws from them.

#include <cstdint>
#include <span>
#include <vector>

#include "kernels/backend.h"
#include "kernels/cuda/stream.h"
#include "kernels/sampling_noise.h"

namespace ternd::cuda {

// A SampleRequest as the device reads it. Its lists are ranges of those that all rows share.
struct Draw {
  SamplingNoise noise;
  Token forced;  // or -1
  float temperature;
  int top_k;
  float top_p;
  float log_min_p;
  RareSamplers rare;
  bool needs_shortlist;  // these three are as in kernels/rare_samplers.h
  bool excludes_top_choices;
  bool reports_shortlist;
  int top_logprobs;  // or -1 for no log-probability at all
  int first_adjustment;
  int adjustments;
  int first_mask_word;
  int mask_words;
  Token lowest_allowed;
};

// Backend::sample. The whole device summarises the logits tile by tile, and then one block for
// each row reads only the tiles that can matter.
class Sampler {
 public:
  explicit Sampler(Stream& stream) : stream_(stream) {}

  void sample(Rows logits, std::span<const SampleRequest> requests,
              std::span<SampledToken> results);

 private:
  void add(const SampleRequest& request, int vocabulary);

  Stream& stream_;
  std::vector<Draw> draws_;
  std::vector<LogitAdjustment> adjustments_;
  std::vector<uint64_t> masks_;
};

}  // namespace ternd::cuda
