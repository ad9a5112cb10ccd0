#include "engine/cache/copy_queue.h"

#include <algorithm>
#include <utility>

namespace ternd {

CopyQueue::CopyQueue(const RunnerLimits& limits)
    : device_pages_(limits.pages),
      first_slot_(limits.pages + limits.host_pages),
      latest_(first_slot_ + limits.disk_slots),
      latest_write_(first_slot_ + limits.disk_slots) {
  entries_.reserve(limits.pages);
  issued_.reserve(limits.pages);
}

void CopyQueue::push(PageId from, PageId to) {
  const Serial serial = first_ + std::ssize(entries_);
  entries_.push_back({.copy = {from, to},
                      .after_from = std::exchange(latest_[from], serial),
                      .after_to = std::exchange(latest_[to], serial)});
  latest_write_[to] = serial;
  waiting_transfers_ += is_transfer(entries_.back().copy) ? 1 : 0;
}

void CopyQueue::push(std::span<const PageId> from, std::span<const PageId> to) {
  for (size_t i = 0; i < to.size(); ++i) push(from[i], to[i]);
}

bool CopyQueue::issue_for(std::span<const PageId> pages, int& transfers) {
  return std::ranges::all_of(pages,
                             [&](PageId page) { return issue(latest_.get(page), transfers); });
}

bool CopyQueue::issue_for_reading(std::span<const PageId> pages, int& transfers) {
  return std::ranges::all_of(
      pages, [&](PageId page) { return issue(latest_write_.get(page), transfers); });
}

void CopyQueue::issue_oldest(int& transfers) {
  const Serial end = first_ + std::ssize(entries_);
  for (Serial serial = first_; serial < end && issue(serial, transfers); ++serial) {
  }
}

void CopyQueue::take_issued(std::vector<PageCopy>& copies) {
  copies.assign(issued_.begin(), issued_.end());
  issued_.clear();
  const auto waiting = std::find_if(entries_.begin(), entries_.end(),
                                    [](const Entry& entry) { return !entry.issued; });
  first_ += waiting - entries_.begin();
  entries_.erase(entries_.begin(), waiting);
}

void CopyQueue::take_all(std::vector<PageCopy>& copies) {
  int transfers = waiting_transfers_;
  issue_oldest(transfers);
  take_issued(copies);
}

bool CopyQueue::issue(Serial serial, int& transfers) {
  if (!is_waiting(serial)) return true;
  chain_.assign(1, serial);
  while (!chain_.empty()) {
    Entry& entry = entries_[chain_.back() - first_];
    if (const Serial earlier = is_waiting(entry.after_from) ? entry.after_from : entry.after_to;
        is_waiting(earlier)) {
      chain_.push_back(earlier);
      continue;
    }
    if (is_transfer(entry.copy)) {
      if (transfers <= 0) return false;
      --transfers;
      --waiting_transfers_;
    }
    entry.issued = true;
    issued_.push_back(entry.copy);
    if (std::max(entry.copy.from, entry.copy.to) >= first_slot_) slot_copies_.push_back(entry.copy);
    chain_.pop_back();
  }
  return true;
}

bool CopyQueue::audit() const {
  int transfers = 0;
  for (const Entry& entry : entries_) {
    if (entry.issued && (is_waiting(entry.after_from) || is_waiting(entry.after_to))) return false;
    transfers += !entry.issued && is_transfer(entry.copy) ? 1 : 0;
  }
  return transfers == waiting_transfers_;
}

}  // namespace ternd
