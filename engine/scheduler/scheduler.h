#pragma once

#include <set>
#include <span>
#include <vector>

#include "engine/cache/cache.h"
#include "engine/engine.h"
#include "engine/runner.h"
#include "engine/scheduler/policy.h"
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

  // All but `cancellations` and `step_age_seconds`, which only the caller knows.
  EngineStats stats() const;

  const Cache& cache() const { return cache_; }
  bool audit() const;

 private:
  using Stage = Placement::Stage;

  void grow_running();
  void free_pages_for(Sequence& sequence);
  void preempt(Sequence& sequence);

  void admit();
  bool follow_a_leader(Sequence& sequence, const Match& match);
  bool take_pages(Sequence& sequence, const Match& match);
  void wake_followers(Sequence& leader);

  void move(Sequence& sequence, Stage stage);
  void leave_stage(Sequence& sequence);

  void add_segment(Sequence& sequence);

  RunnerLimits limits_;
  int slots_;
  Cache cache_;
  StepSizer sizer_;
  EngineStats counters_;

  int sequences_ = 0;
  std::set<Sequence*, policy::AdmissionOrder> queue_;
  std::vector<Sequence*> running_;  // in admission order
  std::vector<Sequence*> parked_;   // not running, but still holding pages
  // The head of the queue, if it did not fit. Looking it up is not worth repeating until some
  // sequence has moved.
  const Sequence* refused_ = nullptr;

  double planned_at_ = 0;
  StepPlan plan_;
  std::vector<SampleRequest> samples_;  // never reallocated: the segments point into it
  std::vector<Sequence*> stepping_;     // one for each segment
};

}  // namespace ternd
