#include <gtest/gtest.h>

#include <string>

#include "tests/simulation/model_pairs.h"

namespace ternd::test {
namespace {

const ModelPair kBusyPairs[] = {
    kModelPairs[0],
    kModelPairs[1],
    kModelPairs[2],
    {"NoFreeRows", {0.004, 0.002, 1, 5e-4, 1e-6, 1e-7}, {4e-4, 2e-4, 1, 1e-4, 1e-7, 1e-8}},
    {"TwoFreeRows", {0.1, 0.01, 1, 5e-4, 8e-6, 1e-6}, {0.008, 0.001, 1, 4e-4, 1e-6, 2e-7}},
    {"TilesOfEight", {0.07, 0.012, 8, 5e-4, 8e-6, 1e-6}, {0.005, 0.001, 8, 4e-4, 1e-6, 2e-7}},
    {"SlowDrafter", kModelPairs[2].target, {0.008, 3e-4, 16, 1e-5, 2e-8, 1e-8}},
};

const DrafterLimits kDraftModel{.pool = kVerifyingLimits, .lanes = 8};
const DrafterLimits kMtpHead{.lanes = 8};

// The speed of eight streams over their first 300 tokens each on a new engine, as a multiple of
// plain decoding. The engine sees noisy step times, but the result is of the times without noise.
double busy_speedup(const ModelPair& pair, const FakeOptions& model, double accuracy) {
  SimulationOptions options{.limits = kVerifyingLimits,
                            .machine = pair.target,
                            .speculation = {.lookup = true},
                            .model = model,
                            .drafter_machine = pair.drafter};
  options.machine.noise = options.drafter_machine.noise = 0.1;
  Simulation simulation(options);
  if (FakeDrafter* drafter = simulation.runner().drafter()) drafter->accuracy = accuracy;
  for (int i = 0; i < 8; ++i) simulation.add(request_of(40, 4000, i));
  double tokens = 0;
  double plain_steps = 0;
  while (tokens < 8 * 300) {
    const int64_t before = simulation.scheduler().stats().generated_tokens;
    simulation.step();
    const StepRecord& step = simulation.steps().back();
    if (step.decoding_rows < 8) continue;
    tokens += static_cast<double>(simulation.scheduler().stats().generated_tokens - before);
    plain_steps += (step.quiet_seconds + step.pass_seconds) / step.plain_seconds;
  }
  return tokens / 8 / plain_steps;
}

class EightBusySlots : public testing::TestWithParam<ModelPair> {};

TEST_P(EightBusySlots, ADrafterCostsAtMostOnePercent) {
  for (const double accuracy : {0.0, 0.5, 0.87, 1.0}) {
    EXPECT_GT(busy_speedup(GetParam(), {.drafter = kDraftModel}, accuracy), 0.99) << accuracy;
    EXPECT_GT(busy_speedup(GetParam(), {.drafter = kMtpHead}, accuracy), 0.99) << accuracy;
  }
}

TEST_P(EightBusySlots, LookupCostsAtMostOnePercent) {
  for (const double copy_rate : {0.3, 0.6, 0.9}) {
    EXPECT_GT(busy_speedup(GetParam(), {.copy_rate = copy_rate}, 0), 0.99) << copy_rate;
  }
}

INSTANTIATE_TEST_SUITE_P(Machines, EightBusySlots, testing::ValuesIn(kBusyPairs),
                         [](const auto& test) { return std::string(test.param.name); });

TEST(BusySpeculation, AnAcceleratorStillGains) {
  const ModelPair& accelerator = kModelPairs[2];
  EXPECT_GT(busy_speedup(accelerator, {.drafter = kDraftModel}, 0.87), 1.5);
  EXPECT_GT(busy_speedup(accelerator, {.drafter = kMtpHead}, 0.87), 1.5);
  EXPECT_GT(busy_speedup(accelerator, {.copy_rate = 0.9}, 0), 1.5);
}

}  // namespace
}  // namespace ternd::test
