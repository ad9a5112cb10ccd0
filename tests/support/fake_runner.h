#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <vector>

#include "engine/request.h"
#include "engine/runner.h"

namespace ternd::test {

// A model whose output is a hash of what it finds through the page table and in its state pages,
// so that a wrong, stale or overwritten page changes the text.
class FakeRunner : public Runner {
 public:
  explicit FakeRunner(const RunnerLimits& limits);

  const RunnerLimits& limits() const override { return limits_; }
  void submit(const StepPlan& plan) override;
  std::span<const SampledToken> collect() override { return results_; }

  std::function<void(const StepPlan&)> before_step;

 private:
  using Page = std::array<uint64_t, kPageTokens>;

  void run(const Segment& segment);

  RunnerLimits limits_;
  std::vector<Page> pages_;
  std::vector<SampledToken> results_;
};

// What a FakeRunner must produce for a request, worked out with no pages and no scheduler.
GenerationUpdate expected_output(const GenerationRequest& request, const RunnerLimits& limits);

// Tokens below 100, the same for the same seed.
std::vector<Token> random_tokens(int count, uint32_t seed);

// Adds a later update to the earlier ones.
void append(GenerationUpdate& total, const GenerationUpdate& update);

}  // namespace ternd::test
