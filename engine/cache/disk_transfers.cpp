#include "engine/cache/disk_transfers.h"

#include <algorithm>
#include <utility>

#include "kernels/check.h"

namespace ternd {
namespace {

constexpr int kMostSlotsForOneDirection = 32;

// The entry after `last`, going round. The map is not empty.
template <typename Map, typename Key>
auto next_in_turn(Map& map, const Key& last) {
  const auto next = map.upper_bound(last);
  return next == map.end() ? map.begin() : next;
}

}  // namespace

DiskTransfers::DiskTransfers(const RunnerLimits& limits, PageStore& store, CopyQueue& copies)
    : store_(store),
      copies_(copies),
      first_slot_(limits.pages + limits.host_pages),
      most_reading_(std::clamp(store.slots() / 2, 1, kMostSlotsForOneDirection)),
      most_saving_(std::clamp(store.slots() / 4, 1, kMostSlotsForOneDirection)),
      slots_(store.slots()) {
  TERND_CHECK(store.slots() >= 2);
  for (int slot = store.slots(); slot-- > 0;) free_.push_back(slot);
}

void DiskTransfers::save(const DiskPage& page, const std::optional<DiskKey>& parent,
                         const Owner& owner) {
  if (!store_.is_on() || store_.contains(page.key) || unsaved_.contains(page.key)) return;
  const std::string& name = owner.cache_group.empty() ? owner.tenant : owner.cache_group;
  if (!queued_pages_.emplace(page.page, name).second) return;
  unsaved_.insert(page.key);
  queues_[name].push_back({page, parent, owner});
}

// The saves before it in its queue may be its ancestors, so they have to go first. One slot is left
// for loads, which would otherwise wait for other tenants' writes.
void DiskTransfers::before_reuse(PageId page) {
  const auto queued = queued_pages_.find(page);
  if (queued == queued_pages_.end()) return;
  const auto queue = queues_.find(queued->second);
  SaveQueue& saves = queue->second;
  // Pages are evicted from the end of a path.
  const auto found = std::find_if(saves.rbegin(), saves.rend(),
                                  [page](const Save& save) { return save.page.page == page; });
  if (const auto count = saves.rend() - found; count < std::ssize(free_)) {
    for (int64_t i = 0; i < count; ++i) start_save(saves);
  } else {
    unsaved_.erase(found->page.key);
    queued_pages_.erase(queued);
    saves.erase(std::next(found).base());
  }
  if (saves.empty()) queues_.erase(queue);
}

DiskTransfers::LoadId DiskTransfers::load(std::vector<DiskPage> pages) {
  const int count = static_cast<int>(pages.size());
  loads_.emplace(next_load_, Load{.pages = std::move(pages), .good = count});
  start_reads();
  return next_load_++;
}

std::optional<int> DiskTransfers::finish(LoadId load) {
  const Load& state = loads_.at(load);
  if (wants_read(state) || state.reading > 0) return std::nullopt;
  const int good = state.good;
  loads_.erase(load);
  return good;
}

void DiskTransfers::advance() {
  store_.take_results(results_);
  activity_ += std::ssize(results_);
  for (const DiskResult& result : results_) {
    if (slots_[result.slot].load != 0) {
      end_read(result);
      continue;
    }
    unsaved_.erase(slots_[result.slot].save.page.key);
    --saving_;
    free_.push_back(result.slot);
  }
  start_reads();
  start_saves();
}

void DiskTransfers::on_copied(std::span<const PageCopy> copies) {
  for (const PageCopy& copy : copies) {
    if (copy.to >= first_slot_) slots_[copy.to - first_slot_].is_copied = true;
    if (copy.from < first_slot_) continue;
    --reading_;
    free_.push_back(copy.from - first_slot_);
  }
  for (; !unwritten_.empty() && slots_[unwritten_.front()].is_copied; unwritten_.pop_front()) {
    const Save& save = slots_[unwritten_.front()].save;
    store_.write(unwritten_.front(), save.page.key, save.parent, save.owner);
  }
  start_reads();
}

int DiskTransfers::take_slot() {
  const int slot = free_.back();
  free_.pop_back();
  return slot;
}

void DiskTransfers::start_save(SaveQueue& queue) {
  const int slot = take_slot();
  slots_[slot] = {.save = std::move(queue.front())};
  queue.pop_front();
  const PageId page = slots_[slot].save.page.page;
  queued_pages_.erase(page);
  copies_.push(page, first_slot_ + slot);
  unwritten_.push_back(slot);
  ++saving_;
}

void DiskTransfers::start_saves() {
  while (!queues_.empty() && may_save()) {
    const auto queue = next_in_turn(queues_, last_queue_);
    last_queue_ = queue->first;
    start_save(queue->second);
    if (queue->second.empty()) queues_.erase(queue);
  }
}

void DiskTransfers::start_reads() {
  for (size_t passed = 0; passed < loads_.size() && may_read(); ++passed) {
    auto& [id, load] = *next_in_turn(loads_, last_load_);
    last_load_ = id;
    while (wants_read(load) && may_read()) {
      const int slot = take_slot();
      slots_[slot] = {.load = id, .index = load.started};
      store_.read(slot, load.pages[load.started++].key);
      ++load.reading;
      ++reading_;
      ++activity_;
    }
  }
}

void DiskTransfers::end_read(const DiskResult& result) {
  const Slot& slot = slots_[result.slot];
  if (const auto found = loads_.find(slot.load); found != loads_.end()) {
    Load& load = found->second;
    --load.reading;
    if (!result.succeeded) load.good = std::min(load.good, slot.index);
    if (slot.index < load.good) {
      return copies_.push(first_slot_ + result.slot, load.pages[slot.index].page);
    }
  }
  --reading_;
  free_.push_back(result.slot);
}

}  // namespace ternd
