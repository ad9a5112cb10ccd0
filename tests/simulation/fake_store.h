#pragma once

#include <deque>
#include <map>
#include <optional>
#include <random>
#include <vector>

#include "engine/interface/page_store.h"
#include "tests/support/fake_model.h"

namespace ternd::test {

// Each is the share of the operations that suffer it.
struct DiskFaults {
  double failed_writes = 0;
  double damaged_reads = 0;
  double stalls = 0;   // of half a minute
  double outages = 0;  // the tier is off for as long
};

// What lasts from one FakeStore to the next.
struct FakeDisk {
  double seconds_per_page = 0.001;
  std::optional<double> claimed_seconds;  // what `read_seconds` says, if not the truth
  DiskFaults faults;

  std::map<DiskKey, FakePool::Page> pages;
  int reads = 0;
  int failed_reads = 0;
  int writes = 0;
  int repeated_writes = 0;  // of a page that was there
};

// Does one operation at a time, in simulated time. It touches a slot only as an operation begins
// and ends, so a slot that is reused too soon gives a wrong page.
class FakeStore : public PageStore {
 public:
  FakeStore(FakeDisk& disk, int slots, const double& clock)
      : disk_(disk), clock_(clock), slots_(slots) {}

  int slots() const override { return static_cast<int>(slots_.size()); }
  std::span<std::byte> slot(int index) override {
    return std::as_writable_bytes(std::span(slots_.at(index)));
  }
  bool is_on() const override { return clock_ >= off_until_; }
  bool contains(const DiskKey& key) const override { return is_on() && disk_.pages.contains(key); }
  double read_seconds() const override {
    return disk_.claimed_seconds.value_or(disk_.seconds_per_page);
  }
  void touch(std::span<const DiskKey> /*path*/) override {}
  void write(int slot, const DiskKey& key, const std::optional<DiskKey>& parent,
             const Owner& owner) override;
  void read(int slot, const DiskKey& key) override;
  void take_results(std::vector<DiskResult>& results) override;
  void set_on_result(std::function<void()> wake) override { wake_ = std::move(wake); }

  // When the next operation will end, or infinity.
  double next_result() const;

 private:
  struct Operation {
    bool is_write = false;
    int slot = 0;
    DiskKey key{};
    std::optional<DiskKey> parent;
    double ends_at = 0;
  };

  bool happens(double share) { return static_cast<double>(random_() % 10000) < 10000 * share; }
  void begin(Operation operation);
  bool end_write(const Operation& operation);
  bool end_read(const Operation& operation);

  FakeDisk& disk_;
  const double& clock_;
  std::vector<FakePool::Page> slots_;
  std::deque<Operation> operations_;
  std::function<void()> wake_;
  std::mt19937 random_{1};
  double off_until_ = 0;
};

}  // namespace ternd::test
