#include <gtest/gtest.h>

#include <algorithm>
#include <list>
#include <random>
#include <vector>

#include "tests/simulation/device_simulation.h"
#include "tests/simulation/encoder_simulation.h"
#include "tests/simulation/model_pairs.h"

namespace ternd::test {
namespace {

// A plain step of one stream takes about 7, 60 and 310 ms.
constexpr Machine kSmall{0.007, 0.001, 1, 3e-4, 1e-6, 3e-7};
constexpr Machine kMedium{};
constexpr Machine kLarge{0.3, 0.05, 1, 0.01, 3e-6, 3e-6};

SimulationOptions noisy(Machine machine, int seed) {
  machine.noise = 0.1;
  return {.machine = machine, .seed = static_cast<uint32_t>(seed)};
}

double longest_plain_step(const Simulation& model) {
  return std::ranges::max(model.steps(), {}, &StepRecord::plain_seconds).plain_seconds;
}

void flood(Simulation& model, const char* tenant, double weight, uint32_t seed, double delay = 0) {
  for (uint32_t i = 0; i < 40; ++i) {
    model.add(owned(request_of(1000, 1, 100 * seed + i), tenant, weight), delay);
  }
}

void run_for_tokens(DeviceSimulation& device, const Client& client, size_t tokens) {
  while (client.received.tokens.size() < tokens) ASSERT_TRUE(device.step());
}

// The parameter is a seed.
class SeveralModels : public testing::TestWithParam<int> {
 protected:
  Simulation small{noisy(kSmall, GetParam())};
  Simulation medium{noisy(kMedium, GetParam() + 10)};
  Simulation large{noisy(kLarge, GetParam() + 20)};
  EncoderSimulation encoder{{.noise = 0.1}, static_cast<uint32_t>(GetParam())};
  DeviceSimulation device{&small, &medium, &large, &encoder};
};

TEST_P(SeveralModels, TenantsShareTimeByWeight) {
  flood(small, "a", 1, 1);
  flood(medium, "b", 3, 2);
  encoder.add(owned(inputs_of(600, 20, 200, 3), "c", 2));
  device.run_until(60);
  EXPECT_NEAR(device.seconds_of("a"), 10, 1);
  EXPECT_NEAR(device.seconds_of("b"), 30, 1);
  EXPECT_NEAR(device.seconds_of("c"), 20, 1);
}

TEST_P(SeveralModels, ATenantGainsNothingByUsingMoreModels) {
  flood(medium, "modest", 1, 1);
  flood(medium, "greedy", 1, 2);
  flood(small, "greedy", 1, 3);
  encoder.add(owned(inputs_of(600, 20, 200, 4), "greedy"));
  device.run_until(60);
  EXPECT_NEAR(device.seconds_of("modest"), 30, 1.5);
  EXPECT_NEAR(device.seconds_of(small), 10, 1);
  EXPECT_NEAR(device.seconds_of(encoder), 10, 1);
}

TEST_P(SeveralModels, AnIdleModelSavesNoCreditAndABusyOneNoDebt) {
  flood(medium, "early", 1, 1);
  flood(small, "late", 1, 2, 30);
  device.run_until(40);
  EXPECT_NEAR(device.seconds_of(small), 5, 1);
}

// Its model is idle for a moment after each request, which must not clear what it owes.
TEST_P(SeveralModels, AClientThatWaitsForEachReplyGetsNoMoreThanItsShare) {
  small.add(owned(request_of(10, 4000), "chat", 3));
  for (uint32_t i = 0; device.now() < 5; ++i) {
    const EmbeddingClient& client = encoder.add(owned(inputs_of(1, 60, 60, i), "rag"), 0.01);
    while (!client.received.finish) device.step();
  }
  EXPECT_NEAR(device.seconds_of(encoder) / device.now(), 0.25, 0.03);
}

TEST_P(SeveralModels, AFloodOfEmbeddingsDoesNotStallAChat) {
  encoder.add(owned(inputs_of(1000, 5, 400, 1), "indexer"));
  for (Simulation* model : {&small, &medium, &large}) {
    const Client& chat = model->add(owned(request_of(10, 100), "chat"), 1);
    run_for_tokens(device, chat, 1);
    EXPECT_LT(device.now() - chat.arrives_at, 0.1 + model->steps().back().seconds + 1e-9);
    const double began_at = device.now();
    const double flood_before = device.seconds_of(encoder);
    run_for_tokens(device, chat, 100);
    const double limit = step_limit_seconds(longest_plain_step(*model));
    EXPECT_LE(longest_gap(chat), limit);
    EXPECT_NEAR(device.seconds_of(encoder) - flood_before, (device.now() - began_at) / 2, limit);
    device.run_until(device.now());
  }
}

TEST_P(SeveralModels, AStreamOfLittleWeightStillGetsItsTokensInTime) {
  const Client& chat = medium.add(owned(request_of(10, 200), "light"));
  run_for_tokens(device, chat, 1);
  device.run_until(device.now());
  medium.add(owned(request_of(3000, 1, 2), "light"));
  flood(small, "heavy", 100, 1);
  encoder.add(owned(inputs_of(400, 5, 400, 1), "heavy", 100));
  run_for_tokens(device, chat, 200);
  EXPECT_LE(longest_gap(chat), 3 * longest_plain_step(medium));
  EXPECT_GT(device.seconds_of("heavy") / device.now(), 0.45);
}

TEST_P(SeveralModels, TheStepLimitGoesByTheSlowestRunningModel) {
  const Client& chat = small.add(owned(request_of(10, 4000), "chat"));
  const Client& prompt = large.add(owned(request_of(150, 1), "reader"), 0.5);
  run_for_tokens(device, prompt, 1);
  EXPECT_LE(longest_gap(chat), 3 * kLarge.read_weights);
  // Its rows alone take 7.5 s. At a row for each step, they would take 45 s.
  EXPECT_LT(device.seconds_of(large), 1.5 * 7.5);
  EXPECT_NEAR(device.seconds_of(large) / device.now(), 0.5, 0.05);
}

TEST_P(SeveralModels, AFastModelsPromptsFitBetweenASlowModelsTokens) {
  const Client& chat = large.add(owned(request_of(4, 40), "chat"));
  flood(small, "reader", 1, 1, 0.5);
  run_for_tokens(device, chat, 40);
  EXPECT_LE(longest_gap(chat), 3 * longest_plain_step(large));
  EXPECT_NEAR(device.seconds_of(small) / device.now(), 0.5, 0.05);
}

TEST_P(SeveralModels, ModelsThatAllHaveStreamsStillReadPrompts) {
  Simulation second(noisy(kMedium, GetParam() + 30));
  Simulation third(noisy(kMedium, GetParam() + 40));
  device.load(second);
  device.load(third);
  std::vector<const Client*> chats;
  std::vector<const Client*> prompts;
  for (Simulation* model : {&medium, &second, &third}) {
    chats.push_back(&model->add(request_of(4, 4000)));
    prompts.push_back(&model->add(request_of(400, 1, 2), 1));
  }
  for (const Client* prompt : prompts) run_for_tokens(device, *prompt, 1);
  const double plain = longest_plain_step(medium);
  for (const Client* chat : chats) EXPECT_LE(longest_gap(*chat), kFairMixedPlainSteps * 3 * plain);
  for (const StepRecord& step : medium.steps()) EXPECT_LE(step.seconds, 3 * plain);
  const double rows_alone = 3 * 400 * kMedium.per_row;
  EXPECT_LT(device.now(), 2.25 * rows_alone);
}

TEST_P(SeveralModels, DraftsDoNotHoldUpAnotherModelsStream) {
  const ModelPair& pair = kModelPairs[0];
  Simulation drafting({.limits = kVerifyingLimits,
                       .machine = pair.target,
                       .model = {.drafter = DrafterLimits{.lanes = 8}},
                       .drafter_machine = pair.drafter});
  drafting.runner().drafter()->accuracy = 0.95;
  device.load(drafting);
  const Client& fast = small.add(owned(request_of(4, 4000), "a"));
  const Client& slow = drafting.add(owned(request_of(4, 400), "b"));
  run_for_tokens(device, slow, 400);
  EXPECT_LE(longest_gap(fast), 3 * longest_plain_step(drafting));
  for (const StepRecord& step : drafting.steps()) {
    EXPECT_LE(step.seconds + step.pass_seconds, 3 * longest_plain_step(drafting));
  }
  EXPECT_GT(slow.received.stats.accepted_tokens, 200);
}

// Every few seconds a model is replaced. The old one gets no more requests, and is unloaded when it
// has finished those that it has. Meanwhile one chat goes on throughout.
TEST_P(SeveralModels, ModelsComeAndGoUnderLoadWithNoFailedRequest) {
  const Client& chat = medium.add(owned(request_of(4, 4000), "steady"));
  run_for_tokens(device, chat, 2);
  std::mt19937 random(GetParam());
  const auto below = [&](uint32_t bound) { return static_cast<int>(random() % bound); };
  std::list<Simulation> generators;
  std::list<EncoderSimulation> encoders;
  std::vector<SimulatedModel*> retiring;
  int unloaded = 0;
  const auto unload_if_done = [&](SimulatedModel* model) {
    if (model->model_scheduler().fair_share().root().sequences > 0) return false;
    model->check_outputs();
    device.unload(*model);
    ++unloaded;
    return true;
  };
  for (int tick = 0; tick < 60 || !retiring.empty(); ++tick) {
    if (tick % 6 == 0 && tick <= 60) {
      if (tick > 0) retiring.insert(retiring.end(), {&generators.back(), &encoders.back()});
      SimulationOptions options = noisy(kSmall, tick);
      options.limits = {.pages = 20,
                        .state_pages = tick / 6 % 2,
                        .context = 512,
                        .step_tokens = 256,
                        .vocabulary = 100};
      device.load(generators.emplace_back(options));
      device.load(encoders.emplace_back(EncoderMachine{.noise = 0.1}, tick));
    }
    if (tick < 54) {
      const char* tenant = below(2) == 0 ? "a" : "b";
      Client& client =
          generators.back().add(owned(request_of(1 + below(300), 1 + below(30), tick), tenant));
      client.stalls_every = below(3) * 10;
      client.stall_seconds = 0.3;
      encoders.back().add(owned(inputs_of(1 + below(5), 1, 100, tick), tenant));
    }
    device.run_until(device.now() + 0.5);
    std::erase_if(retiring, unload_if_done);
  }
  EXPECT_GE(unloaded, 18);
  EXPECT_LE(longest_gap(chat), 3 * longest_plain_step(medium));
  GenerationRequest so_far = chat.request;
  so_far.max_tokens = static_cast<int>(chat.received.tokens.size());
  EXPECT_TRUE(chat.received.tokens == expected_output(so_far, medium.limits()).tokens);
}

INSTANTIATE_TEST_SUITE_P(Seeds, SeveralModels, testing::Range(0, 3));

}  // namespace
}  // namespace ternd::test
