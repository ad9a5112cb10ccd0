#include <gtest/gtest.h>

#include <tuple>

#include "tests/simulation/model_pairs.h"
#include "tests/support/toy_constraint.h"

namespace ternd::test {
namespace {

SimulationOptions with_draft_model(const ModelPair& pair = kModelPairs[0]) {
  return {.limits = kVerifyingLimits,
          .machine = pair.target,
          .speculation = {.lookup = true},
          .model = {.drafter = DrafterLimits{.pool = kVerifyingLimits, .lanes = 8}},
          .drafter_machine = pair.drafter};
}

// Runs requests all at once, and gives the longest time that one of them took to decode.
double decode_seconds(Simulation& simulation, int streams, uint32_t seed, int tokens = 160) {
  std::vector<const Client*> clients;
  for (int i = 0; i < streams; ++i) {
    clients.push_back(&simulation.add(request_of(40, tokens, 100 * seed + i)));
  }
  simulation.run();
  double longest = 0;
  for (const Client* client : clients) {
    longest = std::max(longest, client->received.stats.decode_seconds);
  }
  return longest;
}

class SpeculationSpeed : public testing::TestWithParam<std::tuple<ModelPair, int>> {
 protected:
  SpeculationSpeed() {
    options.seed = std::get<1>(GetParam());
    options.machine.noise = options.drafter_machine.noise = 0.1;
  }

  Simulation& simulation() { return speculating_ ? *speculating_ : speculating_.emplace(options); }

  // Over plain decoding of the same requests. The first call is the engine's first work.
  double speedup(double accuracy, int streams, int tokens = 160) {
    if (FakeDrafter* drafter = simulation().runner().drafter()) drafter->accuracy = accuracy;
    SimulationOptions plain_options = options;
    plain_options.speculation.max_tokens = 0;
    plain_options.machine.outlier_rate = 0;
    Simulation plain(plain_options);
    const uint32_t seed = options.seed * 100 + ++calls_;
    const double ratio = decode_seconds(plain, streams, seed, tokens) /
                         decode_seconds(simulation(), streams, seed, tokens);
    RecordProperty("speedup" + std::to_string(calls_), std::to_string(ratio));
    return ratio;
  }

  SimulationOptions options = with_draft_model(std::get<0>(GetParam()));

 private:
  std::optional<Simulation> speculating_;
  uint32_t calls_ = 0;
};

TEST_P(SpeculationSpeed, AGoodDraftPaysFromTheFirstRequest) {
  EXPECT_GT(speedup(0.87, 1), 1.9);
  EXPECT_GT(speedup(0.87, 1), 2.1);
}

TEST_P(SpeculationSpeed, AFairDraftPaysALittle) { EXPECT_GT(speedup(0.5, 1, 400), 1.3); }

TEST_P(SpeculationSpeed, LookupPaysOnRepeatedText) {
  options.model = {.copy_rate = 0.97};
  EXPECT_GT(speedup(0, 1, 400), 2.8);
}

TEST_P(SpeculationSpeed, AWrongDraftCostsLittle) {
  for (int request = 0; request < 4; ++request) EXPECT_GT(speedup(0, 1), 0.95);
}

TEST_P(SpeculationSpeed, AFullBatchLosesLittle) {
  for (const double accuracy : {0.87, 0.5, 0.0}) EXPECT_GT(speedup(accuracy, 8), 0.95) << accuracy;
}

TEST_P(SpeculationSpeed, ADraftAsSlowAsItsTargetCostsLittle) {
  options.drafter_machine = options.machine;
  EXPECT_GT(speedup(0.87, 1, 800), 0.95);
}

TEST_P(SpeculationSpeed, ADraftThatWasWrongGetsAnotherChance) {
  speedup(0, 1, 600);
  speedup(0.87, 1, 600);
  EXPECT_GT(speedup(0.87, 1), 2);
}

TEST_P(SpeculationSpeed, StepsKeepThePromisedPause) {
  options.model.copy_rate = 0.99;
  for (const int streams : {1, 3}) {
    for (int i = 0; i < streams; ++i) simulation().add(request_of(900, 500, 10 * streams + i));
    simulation().run();
  }
  int with_drafts = 0;
  for (const StepRecord& step : simulation().steps()) {
    if (step.decoding_rows == 0) continue;
    EXPECT_LE(step.pass_seconds + step.seconds, step.limit_seconds())
        << step.rows << " rows after passes of " << step.pass_rows << " in " << step.pass_seconds;
    with_drafts += step.drafts > 0 ? 1 : 0;
  }
  EXPECT_GT(with_drafts, 20);
}

INSTANTIATE_TEST_SUITE_P(Machines, SpeculationSpeed,
                         testing::Combine(testing::ValuesIn(kModelPairs), testing::Range(1, 4)),
                         [](const auto& test) {
                           return std::get<0>(test.param).name +
                                  std::to_string(std::get<1>(test.param));
                         });

SimulationOptions with_fixed_drafts(int tokens) {
  SimulationOptions options = with_draft_model();
  options.speculation = {.min_tokens = tokens, .max_tokens = tokens};
  return options;
}

int64_t rows_passed(const Simulation& simulation) {
  int64_t rows = 0;
  for (const StepRecord& step : simulation.steps()) rows += step.pass_rows;
  return rows;
}

TEST(Speculation, EqualBoundsFixTheLength) {
  Simulation simulation(with_fixed_drafts(5));
  simulation.runner().drafter()->accuracy = 0;
  const Client& client = simulation.add(request_of(10, 100));
  simulation.run();
  // The first token follows the prompt, and the last six leave room for 5, 4, ... 0 drafts.
  EXPECT_EQ(client.received.stats.drafted_tokens, 93 * 5 + 15);
  EXPECT_EQ(client.received.stats.accepted_tokens, 0);
  const EngineStats stats = simulation.scheduler().stats();
  EXPECT_EQ(stats.drafted_tokens, client.received.stats.drafted_tokens);
  EXPECT_EQ(stats.generated_tokens, 100);
}

// The fake drafter is the target's own model, so any miss is a wrong page, state or request.
TEST(Speculation, TheDrafterDrawsAsTheTargetDoes) {
  RunnerLimits hybrid = kVerifyingLimits;
  hybrid.state_pages = 2;
  hybrid.lead_pages = hybrid.tail_pages = 1;
  for (const std::optional<RunnerLimits>& pool :
       {std::optional(kVerifyingLimits), std::optional(hybrid), std::optional<RunnerLimits>()}) {
    SimulationOptions options = with_fixed_drafts(7);
    options.model.drafter->pool = pool;
    if (!pool) options.limits = hybrid;
    Simulation simulation(options);
    for (uint32_t seed = 0; seed < 6; ++seed) {
      GenerationRequest request = request_of(200, 300, seed % 2);
      request.sampling = {.repeat_penalty = 1.1F, .frequency_penalty = 0.5F, .seed = seed};
      request.constraint = std::make_shared<ToyConstraint>();
      simulation.add(request, seed * 10);
    }
    simulation.run();
    const EngineStats stats = simulation.scheduler().stats();
    EXPECT_EQ(stats.accepted_tokens, stats.drafted_tokens);
    EXPECT_GT(stats.accepted_tokens, 1000);
  }
}

TEST(Speculation, AConstraintHoldsWithAndWithoutDrafts) {
  for (const int drafts : {0, 6}) {
    SimulationOptions options = with_fixed_drafts(drafts);
    options.speculation.lookup = true;
    options.model.copy_rate = 0.8;
    Simulation simulation(options);
    simulation.runner().drafter()->accuracy = 0.6;
    GenerationRequest request = request_of(50, 300);
    request.constraint = std::make_shared<ToyConstraint>();
    const Client& client = simulation.add(request);
    simulation.run();
    std::vector<Token> output;
    for (const SampledToken& sampled : client.received.tokens) {
      EXPECT_TRUE(ToyConstraint::allows(output, sampled.token));
      output.push_back(sampled.token);
    }
    EXPECT_TRUE(client.received.tokens == expected_output(request, options.limits, 0.8).tokens);
    EXPECT_EQ(client.received.stats.accepted_tokens > 0, drafts > 0);
  }
}

TEST(Speculation, ADraftModelReadsOnlyTheEndOfALongPromptAndOnlyOnce) {
  SimulationOptions options = with_fixed_drafts(3);
  options.model.copy_rate = 1;
  Simulation simulation(options);
  const Client& first = simulation.add(request_of(5000, 200));
  simulation.run();
  const int64_t rows = rows_passed(simulation);
  EXPECT_LT(rows, 1536 + 200);
  EXPECT_GT(first.received.stats.accepted_tokens, 100);

  simulation.add(request_of(5000, 200));
  simulation.run();
  EXPECT_LT(rows_passed(simulation) - rows, kPageTokens + 200);

  GenerationRequest stranger = request_of(5000, 200);
  stranger.cache_scope = "other";
  simulation.add(stranger);
  simulation.run();
  EXPECT_GT(rows_passed(simulation), 2 * rows);
}

// The short ones are served first, from a full pool, so the long one has more to read than it had
// when the pass was priced.
TEST(Speculation, ADraftModelMayLoseAPrefixWhileItsPassIsPlanned) {
  SimulationOptions options = with_draft_model(kModelPairs[2]);
  options.speculation = {.min_tokens = 3, .max_tokens = 3};
  options.model.drafter->pool->pages = 6;
  Simulation simulation(options);
  for (const GenerationRequest& earlier : {request_of(200, 30, 1), request_of(140, 30, 2)}) {
    simulation.add(earlier);
    simulation.run();
  }
  simulation.add(request_of(2, 30, 3));
  simulation.add(request_of(2, 30, 4));
  const Client& again = simulation.add(request_of(200, 30, 1));
  finish_and_check(simulation);
  EXPECT_GT(again.received.stats.accepted_tokens, 0);
}

TEST(Speculation, ADraftModelIsNotShownTokensThatItLacks) {
  SimulationOptions options = with_fixed_drafts(3);
  options.model.drafter->pool->vocabulary = 99;
  Simulation simulation(options);
  GenerationRequest request{.prompt = {1, 2, 3}, .max_tokens = 500};
  request.sampling.logit_bias = {{99, 1.0F}};
  const Client& client = simulation.add(request);
  simulation.run();
  EXPECT_TRUE(client.received.tokens == expected_output(request, options.limits).tokens);
  EXPECT_GT(client.received.stats.drafted_tokens, 0);
  EXPECT_LT(client.received.stats.drafted_tokens, 1000);
}

// Without drafts, the first just ends before the second needs the last page.
TEST(Speculation, DraftsTakeNoPageThatAnotherNeeds) {
  SimulationOptions options = with_fixed_drafts(20);
  options.limits.pages = 5;
  options.limits.context = 320;
  Simulation simulation(options);
  simulation.runner().drafter()->accuracy = 0;
  simulation.add(request_of(30, 110, 1));
  simulation.add(request_of(10, 200, 2));
  simulation.run();
  EXPECT_EQ(simulation.scheduler().stats().preemptions, 0);
  EXPECT_GT(simulation.scheduler().stats().drafted_tokens, 0);
}

}  // namespace
}  // namespace ternd::test
