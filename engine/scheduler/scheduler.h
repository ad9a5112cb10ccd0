#pragma once

// engine/scheduler decides who runs in each step: which model has its turn (turn_policy), who gets
// a slot (slot_assigner), who is paused when pages or slots run out (pause_policy), and how many
// tokens each computes (step_sizer). It also paces pictures (picture_lanes, picture_pieces) and the
// disk tier (disk_policy). An encoder has a scheduler of its own (encoder_scheduler).

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "engine/cache/cache.h"
#include "engine/interface/options.h"
#include "engine/interface/runner.h"
#include "engine/interface/stats.h"
#include "engine/scheduler/disk_policy.h"
#include "engine/scheduler/model_scheduler.h"
#include "engine/scheduler/picture_lanes.h"
#include "engine/scheduler/picture_pieces.h"
#include "engine/scheduler/sequence_lists.h"
#include "engine/scheduler/slot_assigner.h"
#include "engine/scheduler/step_sizer.h"
#include "engine/scheduler/transfer_limiter.h"
#include "engine/sequence/sequence.h"
#include "engine/speculation/speculator.h"

namespace ternd {

// What a Scheduler may have besides its Runner. Each must outlive it and its sequences.
struct SchedulerInputs {
  PictureEncoder* pictures = nullptr;
  PageStore* store = nullptr;
  std::function<void()> wake = [] {};  // called from any thread when `poll` has something to find
};

// Continuous batching over plain data: no clock, thread, I/O or tensor. The caller owns the
// sequences, and follows a successful `prepare` with `run_step` before anything else.
class Scheduler : public ModelScheduler {
 public:
  // The pool must hold `pages_for_one_request`.
  Scheduler(const RunnerLimits& limits, int slots, const SpeculationOptions& speculation = {},
            const Drafter* drafter = nullptr, const SchedulerInputs& inputs = {});

  void add(Sequence& sequence) override;

  // What the sequence has computed stays in the prefix cache.
  void remove(Sequence& sequence) override;

  // Blocks a sequence of the last step whose reader has fallen behind. The sequence gives up its
  // slot at once, and its pages when another needs them.
  void block(Sequence& sequence);
  void unblock(Sequence& sequence);

  // Takes what the disk and the decoding of pictures have finished. Call it between any two steps,
  // after each wake-up, and a few times a second in any case.
  void poll(double now) override;

  // Whether the disk tier has pages yet to write.
  bool is_saving() const { return disk_ && disk_->is_saving(); }

  // The step may have only copies, or only pieces of a picture. There is no work if every sequence
  // is blocked or awaits its input, and `prepare` may be the first to find that.
  bool prepare(double now, double turn_seconds) override;
  bool prepare(double now) { return prepare(now, kUnlimitedTurn); }
  bool has_work() const override;
  StepNeeds needs() override;

  // If this gives a plan, which has only copies, it runs first, and `commit_copies` takes its time.
  const StepPlan* plan_copies();
  void commit_copies(double seconds) { transfers_.observe(seconds); }

  // The drafter's passes run between `prepare` and `plan`.
  Speculator& speculator() { return speculator_; }

  const StepPlan& plan();  // it may be empty

  // A picture's pieces run between `verify` and `commit`.
  PicturePieces& pieces() { return pieces_; }

  // Drops the drafts that the step's results reject. Returns the rows that each segment keeps, or
  // nothing if there were no drafts.
  std::span<const int> verify(std::span<const SampledToken> results);

  // Takes the verified step's results and its times. Returns the sequences that were in it;
  // those with `output.finish` set have left the scheduler.
  std::span<Sequence* const> commit(std::span<const SampledToken> results, double began_at,
                                    double now);

  EngineStats stats() const;
  void report(EngineStats& stats) const override;

  std::span<Sequence* const> running() const override { return lists_.running(); }
  FairShare& fair_share() override { return lists_.fair_share(); }
  const OwnerNode& owners() const { return lists_.root(); }
  const Cache& cache() const { return cache_; }
  bool audit() const;

 private:
  using Status = Placement::Status;

  void add_segment(Sequence& sequence);
  void commit_pieces(double now);
  void advance(Sequence& sequence, int rows, std::span<const SampledToken> results, double now);

  // Counts the rows after `computed()` against the sequence's owner, whether or not they are kept.
  // Rows that it had computed before a pause are free.
  void charge(Sequence& sequence, int rows);

  Cache cache_;
  Speculator speculator_;
  SequenceLists lists_;
  PausePolicy pauses_;
  StepSizer sizer_;
  TransferLimiter transfers_;
  std::unique_ptr<DiskPolicy> disk_;  // null without a store
  SlotAssigner slot_assigner_;
  PictureLanes lanes_;
  PicturePieces pieces_;
  EngineStats counters_;  // the counters that are not kept for each tenant

  StepPlan plan_;
  std::vector<SampleRequest> samples_;  // never reallocated: the segments point into it
  std::vector<Sequence*> stepping_;     // one for each segment
  std::vector<int> kept_rows_;          // one for each segment
};

}  // namespace ternd
