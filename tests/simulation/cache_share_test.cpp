#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "engine/interface/scheduling_constants.h"
#include "tests/simulation/simulation.h"

namespace ternd::test {
namespace {

// Runs with attention only, and with checkpointed state.
class CacheShareTest : public testing::TestWithParam<int> {
 protected:
  static constexpr int kPool = 60;
  static constexpr int kPrefixTokens = 8 * kPageTokens;

  Client& send(const Owner& owner, uint32_t seed, const std::string& salt = "",
               int max_tokens = 0) {
    GenerationRequest request = request_of(kPrefixTokens + 1, max_tokens, seed);
    request.owner = owner;
    request.cache_scope = (owner.cache_group.empty() ? owner.tenant : owner.cache_group) + salt;
    return simulation.add(std::move(request));
  }

  int cached_tokens(const Owner& owner, uint32_t seed) {
    const Client& client = send(owner, seed);
    finish_and_check(simulation);
    return client.received.stats.cached_tokens;
  }

  // Several pools' worth, all at once, each with a salt of its own.
  void flood(const Owner& owner) {
    for (int i = 0; i < 16; ++i, ++next_seed) send(owner, next_seed, std::to_string(next_seed), 70);
    finish_and_check(simulation);
  }

  int pages_of(const std::string& tenant) const {
    const std::vector<TenantStats> tenants = simulation.scheduler().stats().tenants;
    return std::ranges::find(tenants, tenant, &TenantStats::name)->pages;
  }

  Simulation simulation{{.limits = {.pages = kPool,
                                    .state_pages = GetParam(),
                                    .context = 1024,
                                    .step_tokens = 256,
                                    .vocabulary = 100},
                         .machine = {0.003, 4e-4}}};
  uint32_t next_seed = 100;
};

TEST_P(CacheShareTest, AnotherTenantGetsNoHitUnlessInTheSameGroup) {
  EXPECT_EQ(cached_tokens({"a"}, 1), 0);
  EXPECT_EQ(cached_tokens({"b"}, 1), 0);
  EXPECT_EQ(cached_tokens({.tenant = "c", .cache_group = "g"}, 1), 0);
  EXPECT_EQ(cached_tokens({.tenant = "d", .cache_group = "g"}, 1), kPrefixTokens);
}

TEST_P(CacheShareTest, AFloodCannotEvictAPrefixWithinItsShare) {
  cached_tokens({"quiet"}, 1);
  cached_tokens({"quiet"}, 2);
  flood({"busy"});
  EXPECT_GT(simulation.scheduler().cache().evictions(), 16);
  EXPECT_EQ(cached_tokens({"quiet"}, 1), kPrefixTokens);
  EXPECT_EQ(cached_tokens({"quiet"}, 2), kPrefixTokens);
}

TEST_P(CacheShareTest, WhatIsBeyondAShareGoesOldestFirst) {
  for (uint32_t seed = 1; seed <= 5; ++seed) cached_tokens({"quiet", 1}, seed);
  flood({"busy", 3});
  EXPECT_NEAR(pages_of("quiet"), kPool / 4.0, 1 + GetParam());
  EXPECT_EQ(cached_tokens({"quiet"}, 5), kPrefixTokens);
  EXPECT_EQ(cached_tokens({"quiet"}, 1), 0);
}

TEST_P(CacheShareTest, AGroupHasItsMembersSharesTogether) {
  for (uint32_t seed = 1; seed <= 4; ++seed)
    cached_tokens({.tenant = "a", .cache_group = "g"}, seed);
  cached_tokens({.tenant = "b", .weight = 2, .cache_group = "g"}, 1);
  flood({"busy"});
  EXPECT_EQ(cached_tokens({.tenant = "a", .cache_group = "g"}, 2), kPrefixTokens);
}

TEST_P(CacheShareTest, RunningSequencesMayUseTheShareOfATenantLongAbsent) {
  const auto running_at_once = [&] {
    for (int i = 0; i < 8; ++i) send({"busy"}, next_seed++);
    while (simulation.scheduler().stats().running == 0) simulation.step();
    const int running = simulation.scheduler().stats().running;
    finish_and_check(simulation);
    return running;
  };
  for (uint32_t seed = 1; seed <= 3; ++seed) cached_tokens({"quiet"}, seed);
  const int beside_a_reserve = running_at_once();
  simulation.add({.prompt = {1}, .owner = {"busy"}}, kReservedSeconds + 1);
  simulation.run();
  EXPECT_GT(running_at_once(), beside_a_reserve);
}

// The busy tenant's one sequence ends up needing all the rest of the pool, snapshots apart.
TEST_P(CacheShareTest, ALoneSequenceTakesNoReservedPageThatItCanDoWithout) {
  const int prefix_pages = pages_for(kPrefixTokens) + GetParam();
  const int rest = 20;
  const int longest = (rest - GetParam()) * kPageTokens;
  for (const int prompt_length : {longest - 1, longest - 300}) {
    Simulation tight({.limits = {.pages = prefix_pages + rest,
                                 .state_pages = GetParam(),
                                 .context = longest,
                                 .step_tokens = 256,
                                 .vocabulary = 100}});
    GenerationRequest quiet = request_of(kPrefixTokens + 1, 0);
    quiet.owner = {"quiet"};
    GenerationRequest busy = request_of(prompt_length, longest - prompt_length, 2);
    busy.owner = {"busy"};
    for (const GenerationRequest& request : {quiet, busy, busy, quiet}) {
      tight.add(request);
      finish_and_check(tight);
    }
    EXPECT_EQ(tight.clients().back().received.stats.cached_tokens, kPrefixTokens) << prompt_length;
  }
}

TEST_P(CacheShareTest, MissesArePutDownToTheirCauses) {
  const auto misses = [&] { return simulation.scheduler().stats().cache_misses; };
  cached_tokens({}, 1);
  EXPECT_THAT(misses(), testing::FieldsAre(kPrefixTokens, 0, 0, 1, 0));
  simulation.add({.prompt = random_tokens(200, 1)});
  simulation.add({.prompt = random_tokens(130, 1), .reuse_cache = false});
  simulation.run();
  EXPECT_THAT(misses(),
              testing::FieldsAre(kPrefixTokens, 0, GetParam() == 0 ? 0 : 192, 1 + 8 + 2, 128));
  flood({});
  EXPECT_EQ(cached_tokens({}, 1), 0);
  EXPECT_EQ(misses().evicted, kPrefixTokens);
  EXPECT_EQ(misses().unseen, 17 * kPrefixTokens);
}

INSTANTIATE_TEST_SUITE_P(StatePages, CacheShareTest, testing::Values(0, 2));

}  // namespace
}  // namespace ternd::test
