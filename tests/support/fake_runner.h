#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "engine/interface/request.h"
#include "engine/interface/runner.h"
#include "tests/support/fake_drafter.h"
#include "tests/support/fake_model.h"

namespace ternd::test {

struct FakeOptions {
  double copy_rate = 0;  // the share of its tokens that repeat earlier text
  std::optional<DrafterLimits> drafter;
  PageStore* store = nullptr;  // it must outlive the runner
};

// Runs a FakeModel, and checks that each plan keeps to the Runner's rules.
class FakeRunner : public Runner {
 public:
  explicit FakeRunner(const RunnerLimits& limits, const FakeOptions& options = {});

  const RunnerLimits& limits() const override { return pool_.limits(); }
  void submit(const StepPlan& plan) override;
  std::span<const SampledToken> collect() override { return results_; }
  void accept(std::span<const int> rows) override;
  FakeDrafter* drafter() override { return drafter_ ? &*drafter_ : nullptr; }
  PageStore* store() override { return store_; }

  std::function<void(const StepPlan&)> before_step;

 private:
  void run(const Segment& segment);
  void run_layers(const Segment& segment);

  PageStore* store_;
  FakePool pool_;
  std::optional<FakeDrafter> drafter_;
  std::vector<SampledToken> results_;
  const StepPlan* plan_ = nullptr;
  std::vector<uint64_t> unsettled_;  // the state after each row of the segments with drafts
};

// What a FakeRunner must produce for a request, worked out with no pages and no scheduler.
GenerationUpdate expected_output(const GenerationRequest& request, const RunnerLimits& limits,
                                 double copy_rate = 0);

// Fills a fake model's vector from its hash.
void write_vector(uint64_t hash, std::span<float> vector);

// Tokens below 100, the same for the same seed.
std::vector<Token> random_tokens(int count, uint32_t seed);

// Adds a later update to the earlier ones.
void append(GenerationUpdate& total, const GenerationUpdate& update);

}  // namespace ternd::test
