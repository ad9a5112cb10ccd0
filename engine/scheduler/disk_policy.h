#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/cache/cache.h"
#include "engine/cache/disk_transfers.h"
#include "engine/scheduler/sequence_lists.h"
#include "engine/scheduler/step_sizer.h"
#include "engine/scheduler/transfer_limiter.h"

namespace ternd {

// Decides what a sequence reads from the disk, and what is written for it. Pages are saved as they
// fill, so that little is pending when a turn ends and the next request evicts them. A sequence
// that reads has its pages but no slot, and a read that fails is only a shorter hit.
class DiskPolicy {
 public:
  DiskPolicy(PageStore& store, Cache& cache, SequenceLists& lists, StepSizer& sizer,
             const TransferLimiter& limiter);
  DiskPolicy(const DiskPolicy&) = delete;
  DiskPolicy& operator=(const DiskPolicy&) = delete;

  // Returns a longer match than that of the other tiers, if reading it beats computing it.
  Match improve(Sequence& sequence, const Match& match);

  // Call this once the lease has been filled from such a match. The sequence awaits its input.
  void load(Sequence& sequence, double now);

  // Saves the lease's new full pages, and perhaps its snapshot at `computed()`.
  void save_progress(Sequence& sequence, bool with_snapshot);

  // Saves whatever the disk lacks of the lease and of its kept snapshots, and marks it all as used.
  void save_all(Sequence& sequence);

  // Takes the store's results, and queues the sequences whose loads have ended.
  void poll(double now);

  // Call this when a step's copies have run.
  void on_step();

  bool is_saving() const { return transfers_.is_saving(); }

 private:
  struct Load {
    Sequence* sequence = nullptr;
    DiskTransfers::LoadId id = 0;
    int pages = 0;
    double gives_up_at = 0;  // by then, computing would have been done
  };

  const DiskKey& anchor_key(const Sequence& sequence, int page) const {
    return sequence.disk.keys[limits_.lead_pages + page];
  }
  bool has_snapshots(const Sequence& sequence, Position boundary) const;
  int pages_to_read(const Match& match) const;
  void end_load(const Load& load, int good_pages);
  void before_release(Sequence& sequence);
  void save_snapshots(const Sequence& sequence, Position boundary);
  void save_snapshot(const Sequence& sequence, int page, std::span<const PageId> pages);

  const RunnerLimits& limits_;
  PageStore& store_;
  Cache& cache_;
  SequenceLists& lists_;
  StepSizer& sizer_;
  const TransferLimiter& limiter_;
  DiskTransfers transfers_;
  std::vector<Load> loads_;
  int64_t seen_activity_ = 0;
  double active_at_ = 0;
  bool has_hung_ = false;      // nothing more is read until the store gives a result
  std::vector<DiskKey> used_;  // scratch: the keys for PageStore::touch
};

}  // namespace ternd
