#include <gtest/gtest.h>

#include <algorithm>

#include "tests/simulation/simulation.h"

namespace ternd::test {
namespace {

SimulationOptions windowed(int pages, int host_pages = 0) {
  return {.limits = {.pages = pages,
                     .context = 10000,
                     .step_tokens = 256,
                     .vocabulary = 100,
                     .host_pages = host_pages,
                     .host_copy_seconds = 1e-4,
                     .window_tokens = 256,
                     .window_pages = 3},
          .machine = kFastMachine};
}

// Gemma 4 26B-A4B's sliding layers take 13 times the room of its full ones.
TEST(Windows, ASequenceOf128KTokensHoldsLittleMoreThanItsFullLayersAndOneWindow) {
  constexpr int kTokens = 128 * 1024;
  constexpr int kNeeded = kTokens / kPageTokens + 13 * 1024 / kPageTokens;
  RunnerLimits limits{
      .context = kTokens, .step_tokens = 512, .window_tokens = 1024, .window_pages = 13};
  limits.pages = pages_for_one_request(limits);
  EXPECT_LT(limits.pages, 1.1 * kNeeded);

  Cache cache(limits);
  const std::vector<Token> tokens = random_tokens(kTokens, 1);
  Lease lease;
  ASSERT_TRUE(cache.acquire(lease, {}, kTokens, 0));
  for (size_t end = limits.step_tokens; end <= kTokens; end += limits.step_tokens) {
    ASSERT_TRUE(cache.grow(lease, kTokens));
    cache.advance(lease, "", std::span(tokens).first(end), false);
  }
  EXPECT_EQ(cache.pages_in_use(), kNeeded);
  EXPECT_EQ(cache.pages_cached(), 0);
}

TEST(Windows, HitsReachThePlacesWhereSnapshotsAreKeptAndCopyNothing) {
  Simulation simulation(windowed(600));
  simulation.runner().before_step = [](const StepPlan& plan) { EXPECT_TRUE(plan.copies.empty()); };
  GenerationRequest first = request_of(3000, 700);
  first.resume_points = {1000};
  const GenerationRequest whole = next_turn(serve_alone(simulation, first), 0);
  EXPECT_EQ(cached_of(simulation, diverging(whole, 1100)), page_start(1000));
  EXPECT_EQ(cached_of(simulation, diverging(whole, 3000)), page_start(2999));
  EXPECT_EQ(cached_of(simulation, diverging(whole, 3700)), page_start(3699));
  // Between them the window is gone, but a second prompt leaves one there for a third.
  EXPECT_EQ(cached_of(simulation, diverging(whole, 2000, 1)), page_start(1100));
  EXPECT_EQ(cached_of(simulation, diverging(whole, 2000, 2)), page_start(2000));
}

TEST(Windows, TheRamTierGetsAWindowEveryFewThousandTokens) {
  for (const int host_pages : {0, 100}) {
    Simulation simulation(windowed(400, host_pages));
    const GenerationRequest document = request_of(5000, 1);
    serve_alone(simulation, document);
    EXPECT_EQ(cached_of(simulation, diverging(document, 4500)), host_pages > 0 ? 4096 : 0);
  }
}

TEST(Windows, APausedSequenceResumesAtTheVeryTokenThroughRam) {
  SimulationOptions options = windowed(0, 200);
  options.limits.context = 1500;
  options.limits.pages = pages_for_one_request(options.limits) + 30;
  Simulation simulation(options);
  for (uint32_t seed = 0; seed < 3; ++seed) simulation.add(request_of(100, 1300, seed));
  finish_and_check(simulation);
  EXPECT_GT(simulation.scheduler().stats().preemptions, 0);
  EXPECT_EQ(simulation.scheduler().stats().recomputed_tokens, 0);
}

}  // namespace
}  // namespace ternd::test
