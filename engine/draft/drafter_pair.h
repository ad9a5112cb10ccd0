#pragma once

#include <memory>
#include <span>
#include <utility>

#include "engine/draft/following_drafter.h"

namespace ternd {

// A drafter of blocks and one of single tokens. Both follow every step, and speculation picks one
// of them for each; see DrafterLimits::rival.
class DrafterPair final : public FollowingDrafter {
 public:
  DrafterPair(std::unique_ptr<FollowingDrafter> blocks, std::unique_ptr<FollowingDrafter> rival)
      : both_{std::move(blocks), std::move(rival)}, limits_(both_[0]->limits()) {
    limits_.rival = &both_[1]->limits();
  }

  const DrafterLimits& limits() const override { return limits_; }
  void submit(const DraftPlan& plan) override {
    asked_ = both_[plan.is_for_rival ? 1 : 0].get();
    asked_->submit(plan);
  }
  std::span<const DraftToken> collect() override { return asked_->collect(); }

  bool reads(int layer) const override { return both_[0]->reads(layer) || both_[1]->reads(layer); }
  void read_residual(int layer, int first_row, Rows residual, Backend& device) override {
    for (const auto& each : both_) each->read_residual(layer, first_row, residual, device);
  }
  void follow(std::span<const Segment> segments) override {
    for (const auto& each : both_) each->follow(segments);
  }
  void accept(std::span<const Segment> segments, std::span<const int> rows) override {
    for (const auto& each : both_) each->accept(segments, rows);
  }

 private:
  std::unique_ptr<FollowingDrafter> both_[2];
  DrafterLimits limits_;
  Drafter* asked_ = nullptr;
};

}  // namespace ternd
