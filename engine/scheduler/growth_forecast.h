#pragma once

#include <span>

#include "engine/sequence/sequence.h"

namespace ternd {

// Clients ask for far more tokens than they use, so normally no pages are set aside for replies.
// But once growing replies have cost a sequence its pages, new sequences must leave room for
// replies of that length, until enough tokens have been served to make the loss small.
class GrowthForecast {
 public:
  explicit GrowthForecast(const RunnerLimits& limits) : limits_(limits) {}

  void note_loss(const Sequence& victim, std::span<Sequence* const> holders);
  void note_served(int tokens);

  // The peak number of pages, beyond those for their known tokens, that the newcomer and the
  // holders are expected to need while the newcomer runs.
  int pages_to_come(const Sequence& newcomer, std::span<Sequence* const> holders) const;

 private:
  int tokens_to_come(const Sequence& sequence) const;
  int change_in_pages(const Sequence& sequence, int steps) const;

  RunnerLimits limits_;
  double lost_tokens_ = 0;
  int reply_tokens_ = 0;
};

}  // namespace ternd
