#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "engine/interface/runner.h"
#include "tests/support/fake_model.h"

namespace ternd::test {

// The target's own model, made to err. It is surer, on the whole, of the guesses that are right.
class FakeDrafter : public Drafter {
 public:
  FakeDrafter(const DrafterLimits& limits, double copy_rate, FakePool& target);

  const DrafterLimits& limits() const override { return limits_; }
  void submit(const DraftPlan& plan) override;
  std::span<const DraftToken> collect() override { return guesses_; }

  double accuracy = 1;
  double rival_accuracy = 1;  // see DrafterLimits::rival
  std::function<void(const DraftPlan&)> before_pass;

 private:
  void run(const DraftSegment& segment);
  void guess(FakeModel model, SampleRequest request);

  DrafterLimits limits_;
  int block_tokens_ = 1;  // these two are for the present pass
  double accuracy_ = 1;
  std::optional<FakePool> own_pool_;
  FakePool& pool_;
  std::vector<Position> lane_ends_;
  std::vector<DraftToken> guesses_;
};

}  // namespace ternd::test
