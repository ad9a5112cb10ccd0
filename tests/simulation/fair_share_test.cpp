#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <tuple>

#include "tests/simulation/simulation.h"

namespace ternd::test {
namespace {

constexpr Machine kSmallModel{0.007, 0.001, 1, 3e-4, 1e-6, 3e-7};

// Runs with attention only and with checkpointed state, for several seeds.
class FairShareTest : public testing::TestWithParam<std::tuple<int, int>> {
 protected:
  static int state_pages() { return std::get<0>(GetParam()); }

  static SimulationOptions options(int pages = 400) {
    return {.limits = {.pages = pages,
                       .state_pages = state_pages(),
                       .context = 768,
                       .step_tokens = 256,
                       .vocabulary = 100},
            .slots = 4,
            .machine = {.noise = 0.2},
            .seed = static_cast<uint32_t>(std::get<1>(GetParam()))};
  }

  Client& send(Simulation& simulation, const Owner& owner, int prompt_length, int max_tokens) {
    GenerationRequest request = request_of(prompt_length, max_tokens, random());
    request.owner = owner;
    request.cache_scope = owner.tenant;
    return simulation.add(std::move(request));
  }

  // Each takes up to 12 pages, and 7 on average.
  void flood(Simulation& simulation, const Owner& owner, int requests) {
    for (int i = 0; i < requests; ++i) send(simulation, owner, between(100, 500), between(20, 260));
  }

  int between(int low, int high) { return low + static_cast<int>(random() % (high - low + 1)); }

  static void run_steps(Simulation& simulation, int steps) {
    for (int i = 0; i < steps; ++i) {
      ASSERT_TRUE(simulation.step());
      ASSERT_TRUE(simulation.scheduler().audit());
    }
  }

  // Gives the number of steps.
  static int run_to_first_token(Simulation& simulation, const Client& client) {
    int steps = 0;
    while (client.received.tokens.empty() && simulation.step()) ++steps;
    return steps;
  }

  // As the clients saw it, by tenant and user.
  static std::map<std::string, double> tokens_received(const Simulation& simulation) {
    std::map<std::string, double> tokens;
    for (const Client& client : simulation.clients()) {
      tokens[client.request.owner.tenant + client.request.owner.user] +=
          client.received.stats.prefilled_tokens + static_cast<int>(client.received.tokens.size());
    }
    return tokens;
  }

  void expect_service_by_weight(Simulation& simulation, double tolerance) {
    flood(simulation, {"a", 1}, 16);
    flood(simulation, {"b", 2}, 32);
    flood(simulation, {"c", 4}, 64);
    while (simulation.scheduler().stats().computed_tokens < 30000) {
      ASSERT_NO_FATAL_FAILURE(run_steps(simulation, 10));
    }
    std::map<std::string, double> tokens = tokens_received(simulation);
    EXPECT_NEAR(tokens["b"] / tokens["a"], 2, tolerance * 2);
    EXPECT_NEAR(tokens["c"] / tokens["a"], 4, tolerance * 4);
    EXPECT_NEAR(tokens["c"] / tokens["b"], 2, tolerance * 2);
  }

  static void expect_under_a_fifth_recomputed(Simulation& simulation) {
    finish_and_check(simulation);
    int64_t needed = 0;
    for (const Client& client : simulation.clients()) {
      needed += std::ssize(client.request.prompt) + client.request.max_tokens - 1;
    }
    const EngineStats stats = simulation.scheduler().stats();
    EXPECT_GT(stats.preemptions, 0);
    EXPECT_EQ(stats.computed_tokens - needed, stats.recomputed_tokens);
    EXPECT_LT(stats.recomputed_tokens, needed / 5);
  }

  std::mt19937 random{options().seed};
};

TEST_P(FairShareTest, BackloggedTenantsAreServedByWeight) {
  Simulation simulation(options());
  expect_service_by_weight(simulation, 0.05);
  EXPECT_EQ(simulation.scheduler().stats().recomputed_tokens, 0);
}

TEST_P(FairShareTest, HalfThePoolIsSharedByWeightAndRecomputesUnderAFifth) {
  Simulation simulation(options(4 * (8 + 2 * state_pages()) / 2));
  expect_service_by_weight(simulation, 0.15);  // turns are now as long as whole requests
  expect_under_a_fifth_recomputed(simulation);
}

TEST_P(FairShareTest, RepliesThatOutgrowHalfThePoolRecomputeUnderAFifth) {
  Simulation simulation(options(4 * (10 + 2 * state_pages()) / 2));
  for (int i = 0; i < 21; ++i) {
    send(simulation, {std::to_string(i % 3), 1.0 + i % 3}, between(5, 40), between(400, 700));
  }
  expect_under_a_fifth_recomputed(simulation);
}

TEST_P(FairShareTest, AShortRequestDoesNotWaitForAFlood) {
  const auto seconds_behind = [&](int requests, int pages) {
    Simulation simulation(options(pages));
    flood(simulation, {"busy"}, requests);
    if (requests > 0) run_steps(simulation, between(4, 100));
    const Client& client = send(simulation, {"brief"}, 30, 16);
    EXPECT_LE(run_to_first_token(simulation, client), 20);
    while (!client.received.finish) simulation.step();
    return simulation.now() - client.arrives_at;
  };
  const double alone = seconds_behind(0, 400);
  EXPECT_LT(seconds_behind(32, 400), 5 * alone);
  EXPECT_LT(seconds_behind(32, 16 + 4 * state_pages()), 5 * alone);
}

TEST_P(FairShareTest, ASlotIsHandedOverAtOnceAndItsPagesAreKept) {
  Simulation simulation(options());
  for (int i = 0; i < 5; ++i) send(simulation, {"busy"}, 20, 60);
  run_steps(simulation, 30);
  const Client& client = send(simulation, {"brief"}, 1, 10);
  EXPECT_LE(run_to_first_token(simulation, client), 2);
  finish_and_check(simulation);
  const EngineStats stats = simulation.scheduler().stats();
  EXPECT_EQ(stats.tenants.at(1).slot_handovers, 1);
  EXPECT_EQ(stats.preemptions, 0);
  EXPECT_EQ(stats.computed_tokens, 5 * 79 + 10);
}

TEST_P(FairShareTest, NobodyStarvesAndNoSlotIdles) {
  Simulation simulation(options());
  for (int i = 0; i < 8; ++i) send(simulation, {"heavy", 20}, 10, 700);
  for (int i = 0; i < 6; ++i) send(simulation, {std::to_string(i)}, 10, 700);
  run_steps(simulation, 100);
  std::map<std::string, double> before = tokens_received(simulation);
  for (int i = 0; i < 300; ++i) {
    run_steps(simulation, 1);
    ASSERT_EQ(simulation.scheduler().stats().running, 4);
  }
  // Each light tenant is due 1200 / 26 tokens, in turns of 16.
  for (const auto& [name, tokens] : tokens_received(simulation))
    EXPECT_GE(tokens - before[name], 16);
}

TEST_P(FairShareTest, WantingLittleEarnsNoCredit) {
  Simulation simulation(options());
  send(simulation, {"quiet"}, 10, 750);
  send(simulation, {"absent"}, 10, 1);
  flood(simulation, {"busy"}, 32);
  run_steps(simulation, 500);
  std::map<std::string, double> before = tokens_received(simulation);
  ASSERT_GT(before["busy"], 2 * before["quiet"]);

  flood(simulation, {"quiet"}, 16);
  flood(simulation, {"absent"}, 16);
  run_steps(simulation, 500);
  std::map<std::string, double> after = tokens_received(simulation);
  const double busy = after["busy"] - before["busy"];
  EXPECT_NEAR(after["quiet"] - before["quiet"], busy, busy / 5);
  EXPECT_NEAR(after["absent"] - before["absent"], busy, busy / 5);
}

TEST_P(FairShareTest, PromptsShareEachStepByWeight) {
  Simulation simulation(options());
  for (int i = 0; i < 3; ++i) send(simulation, {"a", 1}, 768, 0);
  send(simulation, {"b", 3}, 768, 0);
  run_steps(simulation, 10);
  std::map<std::string, double> tokens = tokens_received(simulation);
  EXPECT_NEAR(tokens["b"] / 3, tokens["a"], 16);
}

TEST_P(FairShareTest, EndUsersDivideTheirTenantsPart) {
  Simulation simulation(options());
  flood(simulation, {"team", 1, "/ann"}, 30);
  flood(simulation, {"team", 1, "/bob"}, 15);
  flood(simulation, {"solo"}, 30);
  run_steps(simulation, 1500);
  std::map<std::string, double> tokens = tokens_received(simulation);
  EXPECT_NEAR(tokens["team/ann"] / tokens["team/bob"], 1, 0.1);
  EXPECT_NEAR((tokens["team/ann"] + tokens["team/bob"]) / tokens["solo"], 1, 0.05);
  EXPECT_LE(run_to_first_token(simulation, send(simulation, {"team", 1, "/cy"}, 1, 1)), 40);
}

TEST_P(FairShareTest, OneOwnerIsServedInOrderWithoutPauses) {
  Simulation simulation(options());
  for (int i = 0; i < 12; ++i) send(simulation, {"only"}, between(1, 50), between(1, 60));
  finish_and_check(simulation);
  EXPECT_TRUE(std::ranges::is_sorted(simulation.clients(), {}, [](const Client& client) {
    return client.received.stats.queue_seconds;
  }));
  EXPECT_EQ(simulation.scheduler().stats().tenants.at(0).slot_handovers, 0);
}

INSTANTIATE_TEST_SUITE_P(StatePagesAndSeeds, FairShareTest,
                         testing::Combine(testing::Values(0, 2), testing::Range(0, 2)));

TEST(FairShare, UsersThatHaveLeftAreForgotten) {
  Simulation simulation({});
  simulation.add({.prompt = {1}, .max_tokens = 4000, .owner = {"team"}});
  for (int user = 0; user < 600; ++user) {
    simulation.add({.prompt = {1}, .owner = {"team", 1, std::to_string(user)}});
    simulation.step();
  }
  EXPECT_LT(simulation.scheduler().owners().children.at("team")->children.size(), 300);
}

TEST(FairShare, ACrowdOfUsersDoesNotFillThePool) {
  Simulation simulation({.slots = 2});
  for (int user = 0; user < 30; ++user) {
    simulation.add({.prompt = {1}, .max_tokens = 60, .owner = {"team", 1, std::to_string(user)}});
  }
  while (simulation.step()) ASSERT_LE(simulation.scheduler().stats().pages_in_use, 6);
}

TEST(FairShare, AShortPromptIsNotHeldUpByTheRestOfItsStep) {
  Simulation simulation({.slots = 4, .machine = kSmallModel});
  for (int i = 0; i < 8; ++i) simulation.add(request_of(1000, 1, i));
  for (int i = 0; i < 6; ++i) simulation.step();
  ASSERT_GT(simulation.steps().back().rows, 256);
  const Client& brief =
      simulation.add({.prompt = random_tokens(32, 9), .max_tokens = 1, .owner = {"brief"}});
  simulation.step();
  EXPECT_TRUE(brief.received.finish);
  EXPECT_LE(simulation.steps().back().rows, 2 * 32);
}

TEST(FairShare, AFloodOfPromptsKeepsAnotherTenantsStepsShort) {
  Simulation simulation({.slots = 4, .machine = kSmallModel});
  const Client& stream = simulation.add({.prompt = {1}, .max_tokens = 100, .owner = {"brief"}});
  for (int i = 0; i < 4; ++i) simulation.add(request_of(1000, 1, i));
  while (!stream.received.finish) simulation.step();
  for (const StepRecord& step : std::span(simulation.steps()).subspan(1)) {
    EXPECT_LE(step.seconds, 3 * step.plain_seconds);
  }
}

// Its first token makes it long enough to be retried less often, so its epochs are counted anew.
TEST(RetryTest, ARefusalIsForgottenOnceTheSequenceHasRun) {
  for (int waited_steps = 200; waited_steps < 300; waited_steps += 10) {
    Simulation simulation({.limits = {.pages = 81,
                                      .context = 81 * kPageTokens,
                                      .step_tokens = 2048,
                                      .vocabulary = 100},
                           .machine = {0.003, 1e-5, 1, 0, 0, 0}});
    simulation.add(request_of(3 * kPageTokens, waited_steps, 1));
    Client& slow = simulation.add(request_of(79 * kPageTokens, 2, 2));
    slow.stalls_every = 1;
    slow.stall_seconds = 1;
    while (slow.received.tokens.empty()) ASSERT_TRUE(simulation.step());
    simulation.add(request_of(3 * kPageTokens, 1, 3));
    simulation.run();
    EXPECT_EQ(simulation.scheduler().stats().preemptions, 1);
    EXPECT_EQ(slow.received.tokens.size(), 2);
  }
}

}  // namespace
}  // namespace ternd::test
