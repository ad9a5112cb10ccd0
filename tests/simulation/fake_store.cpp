#include "tests/simulation/fake_store.h"

#include <algorithm>
#include <limits>

#include "kernels/check.h"

namespace ternd::test {
namespace {

constexpr double kDiskTroubleSeconds = 30;

}  // namespace

void FakeStore::write(int slot, const DiskKey& key, const std::optional<DiskKey>& parent,
                      const Owner& /*owner*/) {
  begin({true, slot, key, parent});
}

void FakeStore::read(int slot, const DiskKey& key) {
  slots_.at(slot).fill(random_());
  begin({false, slot, key});
}

void FakeStore::begin(Operation operation) {
  TERND_CHECK(std::ranges::count(operations_, operation.slot, &Operation::slot) == 0);
  const double begins_at = std::max(clock_, operations_.empty() ? 0 : operations_.back().ends_at);
  operation.ends_at =
      begins_at + (happens(disk_.faults.stalls) ? kDiskTroubleSeconds : disk_.seconds_per_page);
  operations_.push_back(operation);
  wake_();
}

void FakeStore::take_results(std::vector<DiskResult>& results) {
  results.clear();
  for (; next_result() <= clock_; operations_.pop_front()) {
    const Operation& operation = operations_.front();
    if (happens(disk_.faults.outages)) off_until_ = clock_ + kDiskTroubleSeconds;
    results.push_back(
        {operation.slot, operation.is_write ? end_write(operation) : end_read(operation)});
  }
}

double FakeStore::next_result() const {
  return operations_.empty() ? std::numeric_limits<double>::infinity()
                             : operations_.front().ends_at;
}

bool FakeStore::end_write(const Operation& operation) {
  if (!is_on() || happens(disk_.faults.failed_writes)) return false;
  if (operation.parent && !contains(*operation.parent)) return false;
  ++disk_.writes;
  if (!disk_.pages.emplace(operation.key, slots_[operation.slot]).second) ++disk_.repeated_writes;
  return true;
}

bool FakeStore::end_read(const Operation& operation) {
  ++disk_.reads;
  if (happens(disk_.faults.damaged_reads)) disk_.pages.erase(operation.key);
  if (!contains(operation.key)) {
    ++disk_.failed_reads;
    return false;
  }
  slots_[operation.slot] = disk_.pages.at(operation.key);
  return true;
}

}  // namespace ternd::test
