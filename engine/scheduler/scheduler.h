#pragma once

#include <span>
#include <vector>

#include "engine/cache/cache.h"
#include "engine/engine.h"
#include "engine/runner.h"
#include "engine/scheduler/admission.h"
#include "engine/scheduler/roster.h"
#include "engine/scheduler/sequence.h"
#include "engine/scheduler/step_sizer.h"

namespace ternd {

// Continuous batching over plain data: no clock, thread, I/O or tensor. The caller owns the
// sequences, and calls nothing between a `plan` that has segments and its `commit`.
class Scheduler {
 public:
  // The pool must hold `pages_for_one_request`.
  Scheduler(const RunnerLimits& limits, int slots);

  // The sequence must stay where it is until it has finished or is removed.
  void add(Sequence& sequence);

  // What it has computed stays in the prefix cache.
  void remove(Sequence& sequence);

  // For a sequence that was in the last step, and whose reader has fallen behind. It gives up its
  // slot at once, and its pages when another needs them.
  void block(Sequence& sequence);
  void unblock(Sequence& sequence);

  // Has no segments only if every sequence is blocked.
  const StepPlan& plan(double now);

  // Takes the planned step's results and how long it took. Returns the sequences that were in it;
  // those with `output.finish` set have left the scheduler.
  std::span<Sequence* const> commit(std::span<const SampledToken> results, double seconds);

  // All but `cancellations` and `step_age_seconds`, which only the caller knows. `report` reuses
  // the memory of an earlier one.
  EngineStats stats() const;
  void report(EngineStats& stats) const;

  std::span<Sequence* const> running() const { return roster_.running(); }
  const Share& shares() const { return roster_.everyone(); }
  const Cache& cache() const { return cache_; }
  bool audit() const;

 private:
  using Stage = Placement::Stage;

  void add_segment(Sequence& sequence);
  void count_step();

  // Counts the rows after `computed()` against the sequence's share, whether or not they are kept.
  // Those that it had computed before a pause are free.
  void charge(Sequence& sequence, int rows);

  int pages_;
  Cache cache_;
  Roster roster_;
  Admission admission_;
  StepSizer sizer_;
  EngineStats counters_;  // those that are not kept by tenant

  double planned_at_ = 0;
  StepPlan plan_;
  std::vector<SampleRequest> samples_;  // never reallocated: the segments point into it
  std::vector<Sequence*> stepping_;     // one for each segment
};

}  // namespace ternd
