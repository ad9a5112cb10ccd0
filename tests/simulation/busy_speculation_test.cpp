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
    {"QuickDrafter", kModelPairs[2].target, {3e-4, 6e-5, 16, 1e-5, 2e-9, 1e-9}},
};

const DrafterLimits kDraftModel{.pool = kVerifyingLimits, .lanes = 8};
const DrafterLimits kMtpHead{.lanes = 8};

// Requests of one shape keep all eight slots full, until each slot has generated 300 tokens.
struct BusyLoad {
  int prompt_tokens = 40;
  int reply_tokens = 4000;  // at most; each request has from half of this
  int tenants = 1;
  uint32_t seed = 1;
};

// The speed of eight streams on a new engine, as a multiple of plain decoding. The engine sees
// noisy step times, but the result is of the times without noise.
double busy_speedup(const ModelPair& pair, const FakeOptions& model, double accuracy,
                    const BusyLoad& load = {}) {
  SimulationOptions options{.limits = kVerifyingLimits,
                            .machine = pair.target,
                            .seed = load.seed,
                            .speculation = {.lookup = true},
                            .model = model,
                            .drafter_machine = pair.drafter};
  options.machine.noise = options.drafter_machine.noise = 0.1;
  Simulation simulation(options);
  if (FakeDrafter* drafter = simulation.runner().drafter()) drafter->accuracy = accuracy;
  int requests = 0;
  double tokens = 0;
  double plain_steps = 0;
  while (tokens < 8 * 300) {
    const EngineStats before = simulation.scheduler().stats();
    for (int open = before.running + before.waiting; open < 8; ++open, ++requests) {
      const int reply = load.reply_tokens - requests * 37 % (load.reply_tokens / 2);
      simulation.add(request_of(load.prompt_tokens, reply, 100 * (load.seed - 1) + requests))
          .request.owner.tenant = std::to_string(requests % load.tenants);
    }
    simulation.step();
    if (simulation.steps().size() > 3000) return 0;  // the slots are seldom all streaming
    const StepRecord& step = simulation.steps().back();
    if (step.decoding_rows < 8) continue;
    tokens += static_cast<double>(simulation.scheduler().stats().generated_tokens -
                                  before.generated_tokens);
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

// A drafter must catch up on each new request, and tenants limit one another's drafts.
TEST_P(EightBusySlots, NeitherLongPromptsNorShortRepliesCostMore) {
  for (const BusyLoad& load :
       {BusyLoad{.prompt_tokens = 500, .seed = 3},
        BusyLoad{.prompt_tokens = 16, .reply_tokens = 100, .tenants = 8, .seed = 4}}) {
    SCOPED_TRACE(load.prompt_tokens);
    for (const double accuracy : {0.0, 0.87}) {
      EXPECT_GT(busy_speedup(GetParam(), {.drafter = kDraftModel}, accuracy, load), 0.99);
      EXPECT_GT(busy_speedup(GetParam(), {.drafter = kMtpHead}, accuracy, load), 0.99);
    }
    EXPECT_GT(busy_speedup(GetParam(), {.copy_rate = 0.6}, 0, load), 0.99);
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
