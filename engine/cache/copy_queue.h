#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/cache/page_map.h"
#include "engine/interface/runner.h"

namespace ternd {

// The copies that the cache has asked for and the runner has not been given. Those to or from RAM,
// the transfers, are slow, so they may wait for a later step. A copy is issued only after every
// earlier one that names either of its pages, so the result is that of running them all in order.
class CopyQueue {
 public:
  explicit CopyQueue(const RunnerLimits& limits);

  void push(PageId from, PageId to);

  int waiting_transfers() const { return waiting_transfers_; }

  // Issues what must run before `pages` are used, and returns whether that was all of it. Each
  // transfer takes one from `transfers`.
  bool issue_for(std::span<const PageId> pages, int& transfers);
  void issue_oldest(int& transfers);

  // Replaces `copies` with those issued since the last call, in the order in which to run them.
  void take_issued(std::vector<PageCopy>& copies);
  void take_all(std::vector<PageCopy>& copies);

  bool audit() const;

 private:
  using Ticket = int64_t;  // rises from 1

  struct Entry {
    PageCopy copy;
    Ticket after_from = 0;  // the previous copy to name each page
    Ticket after_to = 0;
    bool issued = false;
  };

  bool is_transfer(const PageCopy& copy) const {
    return copy.from >= device_pages_ || copy.to >= device_pages_;
  }
  bool is_waiting(Ticket ticket) const {
    return ticket >= first_ && !entries_[ticket - first_].issued;
  }
  bool issue(Ticket ticket, int& transfers);

  int device_pages_;
  std::vector<Entry> entries_;
  Ticket first_ = 1;        // of `entries_`
  PageMap<Ticket> latest_;  // copy to name each page
  int waiting_transfers_ = 0;
  std::vector<PageCopy> issued_;
  std::vector<Ticket> chain_;  // scratch
};

}  // namespace ternd
