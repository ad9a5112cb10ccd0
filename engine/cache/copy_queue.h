#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/cache/page_map.h"
#include "engine/interface/runner.h"

namespace ternd {

// Holds the copies that the cache has asked for until they are issued, that is, put into a step.
// Transfers, the copies to or from RAM or the disk tier's slots, are slow and may wait for a later
// step. A copy is issued only after every earlier copy that names either of its pages, so the
// result is as if all had run in order. A page may therefore be freed and reused while a waiting
// copy still names it.
class CopyQueue {
 public:
  explicit CopyQueue(const RunnerLimits& limits);

  void push(PageId from, PageId to);
  void push(std::span<const PageId> from, std::span<const PageId> to);  // fills all of `to`

  int waiting_transfers() const { return waiting_transfers_; }

  // Issues the copies that must run before `pages` are used, and returns whether it issued them
  // all. `transfers` is the number of transfers still allowed, and is counted down.
  bool issue_for(std::span<const PageId> pages, int& transfers);
  bool issue_for_reading(std::span<const PageId> pages, int& transfers);  // as they will not change
  void issue_oldest(int& transfers);

  // Replaces `copies` with those issued since the last call, in the order in which to run them.
  void take_issued(std::vector<PageCopy>& copies);
  void take_all(std::vector<PageCopy>& copies);  // issues every waiting copy first

  // The copies to and from slots that have been issued since the caller last cleared this.
  std::vector<PageCopy>& slot_copies() { return slot_copies_; }

  bool audit() const;

 private:
  using Serial = int64_t;  // numbers the copies, from 1

  struct Entry {
    PageCopy copy;
    Serial after_from = 0;  // the previous copies that named `from` and `to`
    Serial after_to = 0;
    bool issued = false;
  };

  bool is_transfer(const PageCopy& copy) const {
    return copy.from >= device_pages_ || copy.to >= device_pages_;
  }
  bool is_waiting(Serial serial) const {
    return serial >= first_ && !entries_[serial - first_].issued;
  }
  bool issue(Serial serial, int& transfers);

  int device_pages_;
  PageId first_slot_;
  std::vector<Entry> entries_;
  Serial first_ = 1;        // the serial of entries_[0]
  PageMap<Serial> latest_;  // for each page, the last copy that named it
  PageMap<Serial> latest_write_;
  int waiting_transfers_ = 0;
  std::vector<PageCopy> issued_;
  std::vector<PageCopy> slot_copies_;
  std::vector<Serial> chain_;  // scratch
};

}  // namespace ternd
