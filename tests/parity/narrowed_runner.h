#pragma once

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "engine/cache/lease.h"
#include "engine/interface/page_store.h"
#include "kernels/check.h"

namespace ternd::test {

// Shows a scheduler a smaller pool than a runner has, and steps of one page. The runner's other
// pages can then serve as a RAM tier, and as a disk that answers at once.
class NarrowedRunner final : public Runner, private PageStore {
 public:
  struct Tiers {
    int host_pages = 0;
    bool has_disk = false;
  };

  // Two sequences of under a page can begin in the pool, but only one can reach `context`.
  NarrowedRunner(Runner& runner, int context, const Tiers& tiers)
      : runner_(runner), limits_(runner.limits()) {
    limits_.context = context;
    limits_.step_tokens = kPageTokens;
    const int fixed = limits_.lead_pages + limits_.tail_pages + 2 * limits_.state_pages;
    limits_.pages =
        std::max(pages_for_one_request(limits_), 2 * fixed + 4 * (1 + limits_.window_pages));
    limits_.host_pages = tiers.host_pages;
    limits_.disk_slots = tiers.has_disk ? 8 + 4 * snapshot_pages(limits_) : 0;
    next_on_disk_ = limits_.pages + limits_.host_pages + limits_.disk_slots;
    TERND_CHECK(next_on_disk_ <= runner.limits().pages);
  }

  const RunnerLimits& limits() const override { return limits_; }
  void submit(const StepPlan& plan) override { runner_.submit(plan); }
  std::span<const SampledToken> collect() override { return runner_.collect(); }
  void accept(std::span<const int> rows) override { runner_.accept(rows); }
  Drafter* drafter() override { return runner_.drafter(); }
  PageStore* store() override {
    return limits_.disk_slots > 0 ? static_cast<PageStore*>(this) : nullptr;
  }

 private:
  int slots() const override { return limits_.disk_slots; }
  std::span<std::byte> slot(int /*index*/) override { return {}; }  // the runner has it as a page
  bool is_on() const override { return next_on_disk_ < runner_.limits().pages; }
  bool contains(const DiskKey& key) const override { return on_disk_.contains(key); }
  double read_seconds() const override { return 0; }
  void touch(std::span<const DiskKey> /*path*/) override {}
  void take_results(std::vector<DiskResult>& results) override {
    results = std::exchange(results_, {});
  }
  void set_on_result(std::function<void()> /*wake*/) override {}

  void write(int slot, const DiskKey& key, const std::optional<DiskKey>& /*parent*/,
             const Owner& /*owner*/) override {
    results_.push_back({slot, is_on()});
    if (is_on()) copy(page_of(slot), on_disk_[key] = next_on_disk_++);
  }

  void read(int slot, const DiskKey& key) override {
    results_.push_back({slot, true});
    copy(on_disk_.at(key), page_of(slot));
  }

  PageId page_of(int slot) const { return limits_.pages + limits_.host_pages + slot; }

  void copy(PageId from, PageId to) {
    const StepPlan plan{.copies = {{from, to}}};
    runner_.submit(plan);
    runner_.collect();
  }

  Runner& runner_;
  RunnerLimits limits_;
  PageId next_on_disk_ = 0;
  std::map<DiskKey, PageId> on_disk_;
  std::vector<DiskResult> results_;
};

}  // namespace ternd::test
