#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "engine/cache/copy_queue.h"
#include "engine/interface/page_store.h"

namespace ternd {

struct DiskPage {
  DiskKey key{};
  PageId page = kNoPage;  // on the device
};

// Moves pages between the device and a PageStore. A page is copied through one of the store's
// slots by the CopyQueue, so a step only ever copies memory. Tenants' saves take turns, and so do
// loads.
class DiskTransfers {
 public:
  using LoadId = int64_t;

  DiskTransfers(const RunnerLimits& limits, PageStore& store, CopyQueue& copies);

  // Saves the page in the background, unless the store has it or is about to. Its parent must be
  // stored, or have been given here before. The page is not held: see `before_reuse`.
  void save(const DiskPage& page, const std::optional<DiskKey>& parent, const Owner& owner);

  // Call this before a page that may await saving is freed or overwritten. Its copy is queued at
  // once if slots allow, and otherwise it is not saved.
  void before_reuse(PageId page);

  // Starts to fill the pages, which the caller holds until the load is finished or cancelled.
  LoadId load(std::vector<DiskPage> pages);

  // Once a load has ended, forgets it and gives how many of its first pages were good. Their copies
  // are in the CopyQueue.
  std::optional<int> finish(LoadId load);
  void cancel(LoadId load) { loads_.erase(load); }

  // Takes the store's results, and starts what the free slots allow. Call it before each step.
  void advance();

  // Call this after each step, with the copies that it ran.
  void on_copied(std::span<const PageCopy> copies);

  // Whether any page has yet to be written. A model that is being unloaded steps until none has.
  bool is_saving() const { return !unsaved_.empty(); }

  // Rises whenever a read begins or the store gives a result, so it stands still if the disk hangs.
  int64_t activity() const { return activity_; }

 private:
  struct Save {
    DiskPage page;
    std::optional<DiskKey> parent;
    Owner owner;
  };

  using SaveQueue = std::deque<Save>;

  struct Load {
    std::vector<DiskPage> pages;
    int started = 0;
    int reading = 0;
    int good = 0;  // falls to the index of the first page that fails
  };

  struct Slot {
    Save save;
    bool is_copied = false;  // a save's page has arrived in it
    LoadId load = 0;         // 0 for a save
    int index = 0;           // among the load's pages
  };

  static bool wants_read(const Load& load) { return load.started < load.good; }
  bool may_read() const { return !free_.empty() && reading_ < most_reading_; }
  bool may_save() const { return !free_.empty() && saving_ < most_saving_; }

  int take_slot();
  void start_save(SaveQueue& queue);
  void start_saves();
  void start_reads();
  void end_read(const DiskResult& result);

  PageStore& store_;
  CopyQueue& copies_;
  PageId first_slot_;  // the id of slot 0 in copies
  // The slots beyond these two counts are kept for `before_reuse`.
  int most_reading_;
  int most_saving_;
  int reading_ = 0;
  int saving_ = 0;
  std::vector<Slot> slots_;
  std::vector<int> free_;
  std::deque<int> unwritten_;  // slots of saves, in the order in which they must be written
  std::map<std::string, SaveQueue> queues_;  // by cache group, or else by tenant; none is empty
  std::string last_queue_;
  std::map<PageId, std::string> queued_pages_;  // and the queue of each
  std::set<DiskKey> unsaved_;
  std::map<LoadId, Load> loads_;
  LoadId next_load_ = 1;
  LoadId last_load_ = 0;
  int64_t activity_ = 0;
  std::vector<DiskResult> results_;
};

}  // namespace ternd
