#include <gtest/gtest.h>

#include <algorithm>

#include "tests/simulation/simulation.h"

namespace ternd::test {
namespace {

constexpr double kPcieSecondsPerPage = 4.0 / 12000;  // 4 MiB at 12,000 MiB/s

struct PageKinds {
  const char* name;
  int state_pages;
  int turbo_pages;  // lead, and as many tail
};

class HostTierTest : public testing::TestWithParam<PageKinds> {
 protected:
  static constexpr int kHistoryPages = 8;
  static constexpr int kHistoryTokens = kHistoryPages * kPageTokens;

  // What a prompt of kHistoryTokens + 1 leaves in the cache.
  static int prefix_pages() {
    return kHistoryPages + GetParam().turbo_pages + GetParam().state_pages;
  }

  // A pool for one request and its snapshot, and `spare_pages` more.
  void start(int spare_pages, int host_pages, int context = kHistoryTokens + kPageTokens) {
    RunnerLimits limits{.state_pages = GetParam().state_pages,
                        .context = context,
                        .step_tokens = 256,
                        .vocabulary = 100,
                        .lead_pages = GetParam().turbo_pages,
                        .tail_pages = GetParam().turbo_pages,
                        .host_pages = host_pages,
                        .host_copy_seconds = kPcieSecondsPerPage};
    limits.pages = pages_for_one_request(limits) + limits.state_pages + spare_pages;
    simulation.emplace(SimulationOptions{.limits = limits, .machine = kFastMachine});
  }

  const Client& serve(GenerationRequest request) {
    const Client& client = simulation->add(std::move(request));
    while (simulation->step()) EXPECT_TRUE(simulation->scheduler().audit());
    EXPECT_TRUE(client.received.tokens ==
                expected_output(client.request, simulation->limits()).tokens);
    return client;
  }

  int cached_tokens(uint32_t seed, const Owner& owner = {}) {
    GenerationRequest request = request_of(kHistoryTokens + 1, 1, seed);
    request.owner = owner;
    request.cache_scope = owner.tenant;
    return serve(std::move(request)).received.stats.cached_tokens;
  }

  EngineStats stats() const { return simulation->scheduler().stats(); }

  std::optional<Simulation> simulation;
};

TEST_P(HostTierTest, FifteenConversationsRotateThroughAPoolOfThreeAndRecomputeNothing) {
  start(2 * (prefix_pages() + 2), 15 * 2 * prefix_pages(), 11 * kPageTokens);
  std::vector<std::vector<Token>> histories(15);
  for (size_t i = 0; i < histories.size(); ++i) histories[i] = random_tokens(kHistoryTokens, i);
  for (int turn = 0; turn < 3; ++turn) {
    for (std::vector<Token>& history : histories) {
      const Position computed = turn == 0 ? 0 : static_cast<Position>(history.size()) - 1;
      history.resize(history.size() + 40, turn);
      const GenerationUpdate& reply = serve({.prompt = history, .max_tokens = 10}).received;
      EXPECT_EQ(reply.stats.cached_tokens, page_start(computed));
      for (const SampledToken& token : reply.tokens) history.push_back(token.token);
    }
  }
  EXPECT_EQ(stats().cache_misses.evicted + stats().cache_misses.no_snapshot, 0);
  EXPECT_GE(stats().host_tier.pages_loaded, 2 * 15 * kHistoryPages);
}

TEST_P(HostTierTest, WhatRamStillHasIsNotSavedAgain) {
  start(0, 5 * prefix_pages());
  for (const uint32_t seed : {1, 2, 3, 1, 2, 3, 1}) cached_tokens(seed);
  const HostTierStats before = stats().host_tier;
  for (const uint32_t seed : {2, 3, 1, 2}) EXPECT_EQ(cached_tokens(seed), kHistoryTokens);
  EXPECT_EQ(stats().host_tier.pages_saved, before.pages_saved);
  EXPECT_GT(stats().host_tier.pages_loaded, before.pages_loaded);
}

TEST_P(HostTierTest, APausedSequenceResumesWithoutRecomputing) {
  const auto run = [this](int host_pages) {
    start(6, host_pages);
    for (int i = 0; i < 3; ++i) simulation->add(request_of(10 + 17 * i, 400, i));
    finish_and_check(*simulation);
    EXPECT_GT(stats().preemptions, 0);
    return stats().recomputed_tokens;
  };
  EXPECT_GT(run(0), 0);
  EXPECT_EQ(run(100), 0);
  EXPECT_EQ(stats().host_tier.pages_in_use, 0);
}

TEST_P(HostTierTest, ASnapshotThatBecomesALiveStateIsKeptInRam) {
  start(-GetParam().state_pages, 100);
  const GenerationRequest opening = request_of(3 * kPageTokens + 1, 1);
  GenerationRequest whole = opening;
  whole.prompt.resize(kHistoryTokens + 1);
  serve(opening);
  EXPECT_EQ(serve(whole).received.stats.cached_tokens, 3 * kPageTokens);
  EXPECT_EQ(serve(opening).received.stats.cached_tokens, 3 * kPageTokens);
}

TEST_P(HostTierTest, AResumePointIsKeptInRamWhenThePoolHasNoRoomForIt) {
  start(-GetParam().state_pages, 100);
  GenerationRequest request = request_of(kHistoryTokens + 1, 1);
  request.resume_points = {kHistoryTokens};
  serve(request);
  EXPECT_EQ(serve(request).received.stats.cached_tokens, kHistoryTokens);
}

TEST_P(HostTierTest, CancellingAPausedSequenceFreesItsRam) {
  start(0, 100);
  Client& slow = simulation->add(request_of(20, 100, 1));
  slow.stalls_every = 10;
  slow.stall_seconds = 1000;
  const Client& large = simulation->add(request_of(kHistoryTokens + 1, 1, 2), 10);
  while (!large.received.finish) ASSERT_TRUE(simulation->step());
  EXPECT_EQ(stats().host_tier.pages_in_use,
            1 + 2 * GetParam().turbo_pages + GetParam().state_pages);
  slow.cancels_at = 0;
  finish_and_check(*simulation);
  EXPECT_EQ(stats().host_tier.pages_in_use, 0);
}

TEST_P(HostTierTest, AFullTierDropsTheLeastRecentlyUsed) {
  start(0, 3 * prefix_pages());
  for (uint32_t seed = 1; seed <= 6; ++seed) cached_tokens(seed);
  EXPECT_GT(stats().host_tier.pages_evicted, 0);
  EXPECT_EQ(cached_tokens(4), kHistoryTokens);
  EXPECT_EQ(cached_tokens(1), 0);
  EXPECT_EQ(stats().cache_misses.evicted, kHistoryTokens);
}

TEST_P(HostTierTest, ATenantNeitherHitsNorDropsWhatAnotherHasInItsShare) {
  start(0, 4 * prefix_pages());
  cached_tokens(1, {"quiet"});
  for (uint32_t seed = 1; seed <= 12; ++seed) EXPECT_EQ(cached_tokens(seed, {"busy"}), 0);
  EXPECT_GT(stats().host_tier.pages_evicted, 0);
  EXPECT_GE(stats().tenants.back().host_pages, kHistoryPages);
  EXPECT_EQ(cached_tokens(1, {"quiet"}), kHistoryTokens);
}

TEST_P(HostTierTest, SharesOfRamGoByWeight) {
  const int host_pages = 8 * prefix_pages();
  start(0, host_pages);
  for (uint32_t seed = 0; seed < 20; ++seed)
    cached_tokens(seed, {seed % 2 == 0 ? "a" : "b", seed % 2 == 0 ? 3.0 : 1.0});
  EXPECT_NEAR(stats().tenants.front().host_pages, 0.75 * host_pages, GetParam().state_pages + 1);
}

INSTANTIATE_TEST_SUITE_P(Kinds, HostTierTest,
                         testing::Values(PageKinds{"Attention", 0, 0}, PageKinds{"Turbo", 0, 1},
                                         PageKinds{"Recurrent", 2, 0},
                                         PageKinds{"RecurrentTurbo", 2, 1}),
                         [](const auto& test) { return test.param.name; });

// A state of 150 MiB, and conversations that take a third of a second to swap.
class SwapTest : public testing::Test {
 protected:
  static constexpr int kLongTokens = 40 * kPageTokens + 1;

  SwapTest() {
    for (uint32_t seed = 1; seed <= 3; ++seed) {
      add_long("a", seed);
      simulation.run();
    }
  }

  Client& add_long(const std::string& tenant, uint32_t seed, int max_tokens = 1, double delay = 0) {
    GenerationRequest request = request_of(kLongTokens, max_tokens, seed);
    request.owner.tenant = tenant;
    return simulation.add(std::move(request), delay);
  }

  Simulation simulation{{.limits = {.pages = 85,
                                    .state_pages = 5,
                                    .context = 3072,
                                    .step_tokens = 512,
                                    .vocabulary = 100,
                                    .host_pages = 400,
                                    .host_copy_seconds = 30.0 / 12000},
                         .machine = kFastMachine}};
};

TEST_F(SwapTest, AStreamDoesNotWaitForAnothersPages) {
  GenerationRequest request = request_of(20, 400, 9);
  request.owner.tenant = "a";
  const Client& stream = simulation.add(std::move(request));
  const Client* last = nullptr;
  for (uint32_t seed = 1; seed <= 3; ++seed) last = &add_long("a", seed, 1, 0.1);
  const int64_t loaded = simulation.scheduler().stats().host_tier.pages_loaded;
  finish_and_check(simulation);

  EXPECT_GT(simulation.scheduler().stats().host_tier.pages_loaded - loaded, 100);
  EXPECT_EQ(last->received.stats.cached_tokens, kLongTokens - 1);
  EXPECT_LT(last->token_times.back(), stream.token_times.back());
  for (size_t i = 1; i < stream.token_times.size(); ++i) {
    EXPECT_LT(stream.token_times[i] - stream.token_times[i - 1], 0.1) << "token " << i;
  }
}

TEST_F(SwapTest, TwoTenantsThatDoNotFitTogetherDoNotSwapAtEveryTurn) {
  const size_t earlier = simulation.steps().size();
  add_long("a", 1, 400);
  add_long("b", 2, 400);
  simulation.run();
  int transfers = 0;
  for (const StepRecord& step : std::span(simulation.steps()).subspan(earlier)) {
    transfers += step.transfers;
  }
  EXPECT_LT(transfers, 600);
}

TEST_F(SwapTest, ATenantPaysForWhatItLoads) {
  std::vector<const Client*> hits;
  for (uint32_t i = 0; i < 18; ++i) hits.push_back(&add_long("a", 1 + i % 3));
  const Client* last = nullptr;
  for (uint32_t seed = 4; seed < 8; ++seed) {
    GenerationRequest request = request_of(200, 1, seed);
    request.owner.tenant = "b";
    last = &simulation.add(std::move(request));
  }
  finish_and_check(simulation);
  EXPECT_EQ(hits.back()->received.stats.cached_tokens, kLongTokens - 1);
  EXPECT_LT(last->token_times.back(), hits[hits.size() / 2]->token_times.back());
}

TEST_F(SwapTest, CancelledRequestsCannotPileUpCopies) {
  simulation.add(request_of(20, 300, 9));
  for (uint32_t i = 0; i < 60; ++i) {
    Client& client = add_long("a", 1 + i % 3, 1, 0.1 + 0.06 * i);
    client.cancels_at = client.arrives_at + 0.05;
  }
  int most = 0;
  while (simulation.step())
    most = std::max(most, simulation.scheduler().cache().waiting_transfers());
  EXPECT_GT(most, simulation.limits().pages);
  EXPECT_LE(most, 4 * simulation.limits().pages);
  finish_and_check(simulation);
}

}  // namespace
}  // namespace ternd::test
