#include <gtest/gtest.h>

#include <algorithm>
#include <tuple>

#include "tests/simulation/simulation.h"

namespace ternd::test {
namespace {

struct NamedMachine {
  const char* name;
  Machine machine;
};

const NamedMachine kMachines[] = {
    {"MediumModel", {}},
    {"TiledRows", {.tile_rows = 4}},
    {"SmallModel", {0.007, 0.001, 1, 3e-4, 1e-6, 3e-7}},
    {"LargeModel", {0.3, 0.15, 1, 0.01, 3e-6, 3e-6}},
    {"AttentionBound", {0.02, 0.003, 1, 1e-3, 1e-5, 5e-6}},
    {"Accelerator", {0.003, 4e-4, 16, 1e-5, 2e-8, 1e-8}},
};

void run_until_first_token(Simulation& simulation, const Client& client) {
  while (client.received.tokens.empty()) ASSERT_TRUE(simulation.step());
}

// Also checks that the promise is not kept by starving the prompts.
void expect_promise_kept(std::span<const StepRecord> steps) {
  double used = 0;
  int mixed_steps = 0;
  for (const StepRecord& step : steps) {
    if (step.decoding_rows == 0 || step.rows == step.decoding_rows || step.outlier) continue;
    EXPECT_LE(step.seconds, step.limit_seconds())
        << "step " << &step - steps.data() << " with " << step.rows << " rows";
    used += step.seconds / step.limit_seconds();
    ++mixed_steps;
  }
  ASSERT_GT(mixed_steps, 10);
  EXPECT_GT(used / mixed_steps, 0.3);
}

class StepTimeTest : public testing::TestWithParam<std::tuple<NamedMachine, int>> {
 protected:
  static SimulationOptions options() {
    Machine machine = std::get<0>(GetParam()).machine;
    machine.noise = 0.25;
    machine.outlier_rate = 0.01;
    return {.machine = machine, .seed = static_cast<uint32_t>(std::get<1>(GetParam()))};
  }

  // A long prompt, beside `streams` that stop when it is done.
  void prefill_beside(int streams, double delay) {
    std::vector<Client*> generating;
    for (int i = 0; i < streams; ++i)
      generating.push_back(&simulation.add(request_of(20, 4000, i)));
    run_until_first_token(simulation, simulation.add(request_of(3000, 1, next_seed++), delay));
    for (Client* client : generating) client->cancels_at = 0;
    simulation.run();
  }

  Simulation simulation{options()};
  uint32_t next_seed = 100;
};

TEST_P(StepTimeTest, AStreamDoesNotWaitForALongPrompt) {
  prefill_beside(1, 30 * simulation.machine.read_weights);
  expect_promise_kept(simulation.steps());
}

TEST_P(StepTimeTest, ThePromiseHoldsFromTheFirstStep) {
  prefill_beside(3, 0);
  expect_promise_kept(simulation.steps());
}

TEST_P(StepTimeTest, TheMachineMayGetFasterBetweenPrompts) {
  simulation.machine.slowdown = 3;
  prefill_beside(1, 0);
  const size_t earlier = simulation.steps().size();
  simulation.machine.slowdown = 1;
  prefill_beside(1, 30 * simulation.machine.read_weights);
  expect_promise_kept(std::span(simulation.steps()).subspan(earlier));
}

TEST_P(StepTimeTest, APromptAloneGoesInHalfSecondsOrAtFullSpeed) {
  run_until_first_token(simulation, simulation.add(request_of(4000, 1, 1)));
  const std::vector<StepRecord>& steps = simulation.steps();
  for (const StepRecord& step : std::span(steps).first(steps.size() - 1)) {
    EXPECT_EQ(step.rows % 64, 0);
    if (step.rows > 64 && !step.outlier) {
      EXPECT_LT(step.seconds, 0.8);
    }
  }
  if (simulation.machine.per_row <= 0.001) {
    EXPECT_LT(steps.size(), 4000 / 128);
  }
}

INSTANTIATE_TEST_SUITE_P(Machines, StepTimeTest,
                         testing::Combine(testing::ValuesIn(kMachines), testing::Range(0, 3)),
                         [](const auto& test) {
                           return std::get<0>(test.param).name +
                                  std::to_string(std::get<1>(test.param));
                         });

SimulationOptions with_expert_cache(uint32_t seed) {
  SimulationOptions options{.machine = kFastMachine, .seed = seed};
  options.limits.step_tokens = 2048;
  options.limits.prefers_whole_steps = true;
  options.machine.copy_experts = 0.8;
  options.machine.noise = 0.25;
  return options;
}

TEST(StepTime, WithAnExpertCacheAPromptAloneTakesWholeSteps) {
  Simulation simulation(with_expert_cache(1));
  run_until_first_token(simulation, simulation.add(request_of(4000, 1, 1)));
  EXPECT_EQ(simulation.steps().size(), 2);
}

TEST(StepTime, WholeStepsDoNotMakeThoseBesideAStreamTooLong) {
  for (const uint32_t seed : {1, 2, 3}) {
    Simulation simulation(with_expert_cache(seed));
    for (const uint32_t round : {1, 2}) {
      run_until_first_token(simulation, simulation.add(request_of(4000, 1, round)));
      Client& stream = simulation.add(request_of(20, 4000, 10 + round));
      run_until_first_token(simulation, simulation.add(request_of(600, 1, 20 + round), 1));
      stream.cancels_at = 0;
      simulation.run();
    }
    expect_promise_kept(simulation.steps());
  }
}

TEST(StepTime, APromptAdvancesEvenIfOneTokenIsOverBudget) {
  Simulation simulation(
      {.machine = {.read_weights = 0.01, .per_row = 0, .per_cached_token = 1e-3}});
  const std::vector<Token> prompt = random_tokens(1000, 1);
  simulation.add({.prompt = prompt});
  simulation.run();
  const Client& stream = simulation.add(request_of(1, 100, 2));
  run_until_first_token(simulation, stream);
  run_until_first_token(simulation, simulation.add({.prompt = prompt, .max_tokens = 1}));
  EXPECT_LE(stream.received.tokens.size(), 1 + 1000 % 64);
}

TEST(StepTime, AShortPromptOvertakesALongOne) {
  Simulation simulation({});
  const Client& long_one = simulation.add(request_of(3000, 1, 1));
  for (int i = 0; i < 3; ++i) simulation.step();
  run_until_first_token(simulation, simulation.add(request_of(30, 1, 2)));
  EXPECT_LE(simulation.steps().size(), 5);
  EXPECT_TRUE(long_one.received.tokens.empty());
}

TEST(StepTime, ShortPromptsDoNotStarveALongOne) {
  Simulation simulation({});
  const Client& long_one = simulation.add(request_of(200, 1, 0));
  for (int i = 1; i <= 300; ++i) simulation.add(request_of(10, 1, i));
  run_until_first_token(simulation, long_one);
  EXPECT_FALSE(simulation.clients().back().received.finish);
}

}  // namespace
}  // namespace ternd::test
