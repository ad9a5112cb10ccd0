#pragma once

// engine/scheduler decides who runs in each step: who gets a slot (slot_assigner), who is paused
// when pages or slots run out (pause_policy), and how many tokens each computes (step_sizer).

#include <span>
#include <vector>

#include "engine/cache/cache.h"
#include "engine/interface/options.h"
#include "engine/interface/runner.h"
#include "engine/interface/stats.h"
#include "engine/scheduler/sequence_lists.h"
#include "engine/scheduler/slot_assigner.h"
#include "engine/scheduler/step_sizer.h"
#include "engine/scheduler/transfer_limiter.h"
#include "engine/sequence/sequence.h"
#include "engine/speculation/speculator.h"

namespace ternd {

// Continuous batching over plain data: no clock, thread, I/O or tensor. The caller owns the
// sequences, and follows a successful `prepare` with `run_step` before anything else.
class Scheduler {
 public:
  // The pool must hold `pages_for_one_request`.
  Scheduler(const RunnerLimits& limits, int slots, const SpeculationOptions& speculation = {},
            const Drafter* drafter = nullptr);

  // The sequence must stay where it is until it has finished or is removed.
  void add(Sequence& sequence);

  // What the sequence has computed stays in the prefix cache.
  void remove(Sequence& sequence);

  // Blocks a sequence of the last step whose reader has fallen behind. The sequence gives up its
  // slot at once, and its pages when another needs them.
  void block(Sequence& sequence);
  void unblock(Sequence& sequence);

  // Decides which sequences are in the next step, which may have only copies. Returns false only
  // if every one is blocked.
  bool prepare(double now);

  // The drafter's passes run between `prepare` and `plan`.
  Speculator& speculator() { return speculator_; }

  const StepPlan& plan();

  // Drops the drafts that the step's results reject. Returns the rows that each segment keeps, or
  // nothing if there were no drafts.
  std::span<const int> verify(std::span<const SampledToken> results);

  // Takes the verified step's results and its times. Returns the sequences that were in it;
  // those with `output.finish` set have left the scheduler.
  std::span<Sequence* const> commit(std::span<const SampledToken> results, double began_at,
                                    double now);

  // These fill in everything but `cancellations` and `step_age_seconds`, which only the caller
  // knows. `report` reuses the memory of an earlier report.
  EngineStats stats() const;
  void report(EngineStats& stats) const;

  std::span<Sequence* const> running() const { return lists_.running(); }
  const OwnerNode& owners() const { return lists_.root(); }
  const Cache& cache() const { return cache_; }
  bool audit() const;

 private:
  using Status = Placement::Status;

  void add_segment(Sequence& sequence);
  void count_step();
  void advance(Sequence& sequence, int rows, std::span<const SampledToken> results, double now);

  // Counts the rows after `computed()` against the sequence's owner, whether or not they are kept.
  // Rows that it had computed before a pause are free.
  void charge(Sequence& sequence, int rows);

  int pages_;
  Cache cache_;
  Speculator speculator_;
  SequenceLists lists_;
  PausePolicy pauses_;
  SlotAssigner slot_assigner_;
  StepSizer sizer_;
  TransferLimiter transfers_;
  EngineStats counters_;  // the counters that are not kept for each tenant

  StepPlan plan_;
  std::vector<SampleRequest> samples_;  // never reallocated: the segments point into it
  std::vector<Sequence*> stepping_;     // one for each segment
  std::vector<int> kept_rows_;          // one for each segment
};

}  // namespace ternd
