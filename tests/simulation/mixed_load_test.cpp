#include <gtest/gtest.h>

#include <tuple>
#include <vector>

#include "tests/simulation/simulation.h"

namespace ternd::test {
namespace {

// A step takes 30 ms for one stream, 91 ms for eight, and 450 ms for eight prompts of 8 tokens.
constexpr Machine kProcessor{0.025, 0.0064, 1, 0.005, 1e-6, 1e-6};

// The parameters are the rows in a tile, how many times slower the model is, and the seed.
class MixedLoad : public testing::TestWithParam<std::tuple<int, int, int>> {
 protected:
  static SimulationOptions options() {
    const auto [tile_rows, slowdown, seed] = GetParam();
    SimulationOptions options{.machine = kProcessor, .seed = static_cast<uint32_t>(seed)};
    options.machine.tile_rows = tile_rows;
    options.machine.slowdown = slowdown;
    options.machine.noise = 0.05;
    return options;
  }

  // Returns the share of the mixed steps' time that their prompt rows added.
  static double check_mixed_steps(const Simulation& simulation) {
    double seconds = 0;
    double plain_seconds = 0;
    for (const StepRecord& step : simulation.steps()) {
      if (step.decoding_rows == 0 || step.rows == step.decoding_rows) continue;
      EXPECT_LE(step.seconds, step.limit_seconds()) << step.decoding_rows << " of " << step.rows;
      seconds += step.seconds;
      plain_seconds += step.plain_seconds;
    }
    return 1 - plain_seconds / seconds;
  }
};

// The engine starts on whichever requests reach it first, and they are streaming by the next step.
TEST_P(MixedLoad, ABurstOfShortPromptsIsNotStarvedByItsOwnStreams) {
  const double all_tokens = 0.45 * options().machine.slowdown;
  for (const bool is_first_work : {true, false}) {
    for (int early = 1; early < 8; ++early) {
      SCOPED_TRACE(testing::Message() << early << " early, first work: " << is_first_work);
      Simulation simulation(options());
      if (!is_first_work) simulation.add(request_of(8, 16, 50));
      simulation.run();
      const double start = simulation.now();
      std::vector<const Client*> burst;
      for (int i = 0; i < 8; ++i) {
        burst.push_back(&simulation.add(request_of(8, 50, i), i < early ? 0 : 1e-4));
      }
      simulation.run();
      for (const Client* client : burst) {
        EXPECT_LT(client->token_times.front() - start, 2.5 * all_tokens);
      }
      check_mixed_steps(simulation);
    }
  }
}

TEST_P(MixedLoad, AWaitingPromptGetsHalfOfTheTime) {
  for (int streams = 1; streams < 8; ++streams) {
    Simulation simulation(options());
    for (int i = 0; i < streams; ++i) simulation.add(request_of(8, 4000, i));
    for (int i = 0; i < 10; ++i) simulation.step();
    const Client& prompt = simulation.add(request_of(800, 1, 100));
    while (!prompt.received.finish) simulation.step();
    // Beside one or two streams, two tiles are short of half, and three would risk the limit.
    const bool lacks_a_tile = simulation.machine.tile_rows > 1 && streams <= 2;
    EXPECT_GE(check_mixed_steps(simulation), lacks_a_tile ? 0.42 : 0.5) << streams << " streams";
  }
}

INSTANTIATE_TEST_SUITE_P(Processors, MixedLoad,
                         testing::Combine(testing::Values(1, 4), testing::Values(1, 8),
                                          testing::Range(0, 3)));

TEST(PromptOrder, AUsersShortestPromptGoesFirst) {
  Simulation simulation({.machine = kProcessor});
  const Client& oldest = simulation.add(request_of(2000, 1, 0));
  const Client& longer = simulation.add(request_of(400, 1, 1));
  const Client& shorter = simulation.add(request_of(300, 1, 2));
  while (!shorter.received.finish) simulation.step();
  EXPECT_LT(longer.received.stats.prefilled_tokens, 64);  // the rest of the last step
  while (!longer.received.finish) simulation.step();
  EXPECT_LT(oldest.received.stats.prefilled_tokens, 700 / 3 + 64);
}

TEST(PromptOrder, AUsersOldestPromptKeepsAQuarter) {
  Simulation simulation({.machine = kProcessor});
  simulation.add(request_of(1, 4000, 0));  // a stream, so that steps are shorter than turns
  simulation.step();
  const Client& oldest = simulation.add(request_of(400, 1, 1));
  for (int i = 0; i < 100; ++i) simulation.add(request_of(30, 1, 2 + i));
  while (!oldest.received.finish) simulation.step();
  int prompt_tokens = 0;
  for (const Client& client : simulation.clients()) {
    prompt_tokens += client.received.stats.prefilled_tokens;
  }
  EXPECT_NEAR(prompt_tokens, 4 * 400, 64);
}

}  // namespace
}  // namespace ternd::test
