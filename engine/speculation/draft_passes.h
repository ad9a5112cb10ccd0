#pragma once

#include <optional>
#include <span>
#include <vector>

#include "engine/cache/cache.h"
#include "engine/interface/runner.h"
#include "engine/sequence/sequence.h"
#include "engine/sequence/step_cost.h"

namespace ternd {

// Builds a Drafter's passes and learns what they cost. If the drafter has a pool of its own, this
// manages it with a Cache, which divides it among the tenants as the model's pool is divided.
class DraftPasses {
 public:
  struct Progress {
    int rows = 0;
    bool guesses = false;  // the pass reaches the last known token, and so yields a guess
  };

  // `vocabulary` is the target's. For `is_rival`, see DrafterLimits::rival.
  DraftPasses(const DrafterLimits& limits, int vocabulary, Cache& target_cache, bool is_rival);

  const DrafterLimits& limits() const { return limits_; }
  DrafterStyle style() const {
    return limits_.block_tokens > 1 ? DrafterStyle::kBlocks : DrafterStyle::kTokens;
  }

  void set_time(double now) {
    if (own_cache_) own_cache_->set_time(now);
  }

  // The tokens that the drafter must read before it can guess, if it can guess at all.
  std::optional<int> lag(Sequence& sequence);

  // Adds to `work` the last `rows` known tokens, and a guess.
  void add_work(StepWork& work, const Sequence& sequence, int rows) const;
  double seconds(const StepWork& work) const { return cost_.predict(work); }

  // Starts a pass. It is kept within `seconds`, but may have `min_rows` whatever they cost.
  void begin(double seconds, int min_rows);

  // Adds to a pass of depth 0 as many of the sequence's unread tokens as fit. The sequence may have
  // `room` drafts, and the pages for them.
  Progress add_known(Sequence& sequence, int lane, int room);

  // Adds the sequence's last draft to a deeper pass. Returns false if there is no room.
  bool add_draft(Sequence& sequence, int lane);

  // Null if the pass is empty.
  const DraftPlan* plan();
  void commit(double seconds);

  // Call after a step. `guesses` is how many of the sequence's new tokens the drafter has already
  // read, as guesses of its own.
  void confirm(Sequence& sequence, int guesses);

  // Frees the sequence's pages. What the drafter has read stays in its prefix cache.
  void release(Sequence& sequence);

  bool audit(std::span<Sequence* const> running) const;

 private:
  Cache& cache() { return own_cache_ ? *own_cache_ : target_cache_; }
  Lease& lease_of(Sequence& sequence) const;
  Position origin_for(Position length) const;
  Match find(const Sequence& sequence) const;
  bool make_room(Sequence& sequence, Position length);
  bool can_read(Sequence& sequence, Position first, Position end) const;
  int fit_rows(Position first, Position end);
  void add_segment(Sequence& sequence, Position first, Position end, Position written, int lane);
  void advance(Sequence& sequence, Position end);

  DrafterLimits limits_;
  int vocabulary_;  // the drafter's
  Cache& target_cache_;
  std::optional<Cache> own_cache_;
  StepCostModel cost_;
  int largest_rows_ = 1;

  double allowed_seconds_ = 0;
  int min_rows_ = 0;
  StepWork work_;
  DraftPlan plan_;
  std::vector<SampleRequest> samples_;  // never reallocated: the segments point into it
  std::vector<Sequence*> sequences_;    // one for each segment
};

}  // namespace ternd
