#pragma once

#include <cstdint>

#include "engine/cache/cache.h"
#include "engine/interface/stats.h"
#include "engine/scheduler/disk_policy.h"
#include "engine/scheduler/pause_policy.h"
#include "engine/scheduler/sequence_lists.h"

namespace ternd {

// Decides before each step which queued sequences get slots, and gets the running ones their pages.
// When slots or pages are short, it asks the PausePolicy whom to take them from.
class SlotAssigner {
 public:
  // `disk` may be null.
  SlotAssigner(const RunnerLimits& limits, int slots, Cache& cache, SequenceLists& lists,
               PausePolicy& pauses, DiskPolicy* disk);

  // Afterwards each running sequence has pages up to its goal, and some sequence runs unless all
  // are blocked, or copies or some sequence's input are awaited.
  void assign(double now);

  // The same within one step, once running sequences have stopped to wait.
  void reassign();

  // Whether nothing can start until some input has come.
  bool is_stalled() const { return stalled_at_ == lists_.changes(); }

  int slots() const { return slots_; }

  // Fills in what the lookups have counted.
  void report(EngineStats& stats) const;

 private:
  bool has_free_slot() const { return std::ssize(lists_.running()) < slots_; }
  bool is_backlogged() const { return cache_.waiting_transfers() > most_waiting_transfers_; }

  void grow_running();
  void fill_slots();
  void resume_holders();
  bool take_over_a_slot();
  Sequence* next_of_tenant(const OwnerNode& tenant) const;

  bool try_first_queued();
  bool try_start(Sequence& sequence);
  Match look_up(const Sequence& sequence) const;
  bool has_most_loads(const OwnerNode& tenant) const;
  bool is_crowded_out(const Sequence& sequence) const;
  bool await_lane(Sequence& sequence, const Match& match);
  bool await_shared_prefix(Sequence& sequence, const Match& match);
  bool acquire_pages(Sequence& sequence, const Match& match);
  void start(Sequence& sequence);
  void count_lookup(const Sequence& sequence);

  int slots_;
  int state_pages_;
  int window_pages_;
  int most_waiting_transfers_;  // without this bound, cancelled requests could pile transfers up
  Cache& cache_;
  SequenceLists& lists_;
  PausePolicy& pauses_;
  DiskPolicy* disk_;
  double now_ = 0;
  int64_t step_ = 0;
  int64_t stalled_at_ = -1;
  CacheMisses misses_;
  int64_t disk_hit_tokens_ = 0;
  int64_t cached_spans_ = 0;
};

}  // namespace ternd
