#pragma once

#include <cstdint>

#include "engine/cache/cache.h"
#include "engine/scheduler/growth_forecast.h"
#include "engine/scheduler/sequence_lists.h"

namespace ternd {

// Decides who is paused when pages or slots run out. A paused sequence always resumes later.
//
// Taking pages from another owner wastes work, so it draws on a budget of tokens to recompute. The
// pause reserves all that its victim has computed, and when the victim resumes, whatever was still
// cached goes back to the budget.
class PausePolicy {
 public:
  PausePolicy(const RunnerLimits& limits, Cache& cache, SequenceLists& lists)
      : cache_(cache), lists_(lists), growth_(limits), largest_budget_(limits.context) {}

  // Frees some pages for a running sequence that cannot grow. It may pause that very sequence.
  void free_pages_to_grow(Sequence& sequence);

  // Frees some pages for a queued sequence, and returns false if it may take nobody's.
  bool free_pages_to_start(const Sequence& taker, int64_t step);

  // Frees some pages when no sequence is running and the first in the queue does not fit.
  void free_any_pages();

  // Returns the running sequence that must give its slot to `taker`, or null.
  Sequence* choose_slot_victim(const Sequence& taker, int64_t step) const;

  // Whether a running sequence has had its slot for long enough to lose it.
  static bool has_had_its_turn(const Sequence& sequence, int64_t step);

  // The pages to leave free for growing replies when `newcomer` starts.
  int pages_to_come(const Sequence& newcomer) const {
    return growth_.pages_to_come(newcomer, lists_.holders());
  }

  void note_served(int tokens);

  // Call when a sequence resumes or leaves, with the tokens that its pause really cost.
  void release_recompute(Sequence& sequence, int lost_tokens);

 private:
  void take_pages(const Sequence& taker, Sequence& victim);

  Cache& cache_;
  SequenceLists& lists_;
  GrowthForecast growth_;
  double largest_budget_;
  double recompute_budget_ = largest_budget_;
};

}  // namespace ternd
