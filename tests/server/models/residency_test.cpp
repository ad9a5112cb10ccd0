#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "tests/server/models/simulated_server.h"

namespace ternd {
namespace {

using test::SimulatedModel;
using test::SimulatedReply;
using test::SimulatedServer;
using testing::Each;
using testing::Field;

const ModelOffer kAlways;

void expect_all_served(const SimulatedServer& server) {
  EXPECT_EQ(server.open_requests(), 0);
  for (const SimulatedReply& reply : server.replies) ASSERT_EQ(reply.failure, "");
}

double longest_wait(const SimulatedServer& server, const std::string& model) {
  double longest = 0;
  for (const SimulatedReply& reply : server.replies) {
    if (reply.model == model) longest = std::max(longest, reply.wait());
  }
  return longest;
}

void ask_and_wait(SimulatedServer& server, const std::string& model) {
  server.ask(model, 1);
  server.run_until(server.now() + 10);
}

TEST(Residency, AnOnDemandModelLoadsForItsFirstRequestAndLeavesWhenItHasBeenIdle) {
  SimulatedServer server(10);
  server.configure({{"a", 4, {.is_on_demand = true, .idle_seconds = 60}}, {"b", 4, kAlways}});
  server.run_until(0.5);
  EXPECT_FALSE(server.is_ready());
  server.run_until(10);
  EXPECT_TRUE(server.is_ready());
  EXPECT_EQ(server.info("a").state, ModelState::kUnloaded);

  server.ask("a", 100);
  server.run_until(170);
  EXPECT_EQ(server.replies.at(0).wait(), 1);
  EXPECT_EQ(server.info("a").unloads_in_seconds, 1);
  server.run_until(172);
  EXPECT_EQ(server.info("a").state, ModelState::kUnloaded);
  EXPECT_EQ(server.info("b").state, ModelState::kLoaded);
}

TEST(Residency, TheLeastRecentlyUsedGoFirstAndNoMoreThanMust) {
  SimulatedServer server(10);
  server.configure({{"a", 3}, {"b", 1}, {"c", 3}, {"d", 3}, {"e", 3}});
  for (const char* model : {"a", "b", "c", "d", "a", "e"}) ask_and_wait(server, model);
  for (const char* model : {"a", "b", "d", "e"}) {
    EXPECT_EQ(server.info(model).state, ModelState::kLoaded) << model;
  }
  EXPECT_EQ(server.info("c").state, ModelState::kUnloaded);
}

TEST(Residency, AnIdleModelGoesBeforeAnOlderOneWithARequestInFlight) {
  SimulatedServer server(10);
  server.configure({{"a", 5}, {"b", 5}, {"c", 5}});
  server.ask("a", 1000);
  for (const char* model : {"b", "c"}) ask_and_wait(server, model);
  EXPECT_LT(longest_wait(server, "c"), 1.1);
  EXPECT_EQ(server.loads["a"], 1);
}

TEST(Residency, TwoTenantsWhoseModelsDoNotFitTogetherTakeTurnsOfSeveralRequests) {
  for (const double request_seconds : {0.2, 3.0, 60.0}) {
    SimulatedServer server(10);
    server.configure({{.name = "a", .bytes = 6, .load_seconds = 5},
                      {.name = "b", .bytes = 6, .load_seconds = 5}});
    for (const char* model : {"a", "b"}) server.keep_asking(model, request_seconds, 0.1, 2000);
    server.run_until(3000);
    expect_all_served(server);
    for (const char* model : {"a", "b"}) {
      const auto served = std::ranges::count(server.replies, model, &SimulatedReply::model);
      const double seconds_served = static_cast<double>(served) * (request_seconds + 0.1);
      EXPECT_GE(served, 2 * (server.loads[model] - 1)) << request_seconds;
      EXPECT_GT(seconds_served, 0.38 * 2000) << request_seconds;
      // Two loads, the other's turn, and its last requests.
      EXPECT_LT(longest_wait(server, model), 11 + 20 + 2 * request_seconds);
    }
  }
}

TEST(Residency, ALongStreamDoesNotHoldUpItsModelsOtherRequestsWhileAnotherModelWaits) {
  SimulatedServer server(10);
  server.configure({{"a", 6}, {"b", 6}});
  server.ask("a", 600);
  server.run_until(10);
  server.ask("b", 1);
  server.keep_asking("a", 1, 0, 590);
  server.run_until(1000);
  expect_all_served(server);
  EXPECT_LE(longest_wait(server, "a"), 1);
  EXPECT_LT(longest_wait(server, "b"), 600);
}

TEST(Residency, ASmallModelThatFitsDoesNotWaitBehindALargeOne) {
  SimulatedServer server(10);
  server.configure({{"a", 6}, {"b", 6}, {"small", 1}});
  server.ask("a", 600);
  server.run_until(10);
  server.ask("b", 1);
  ask_and_wait(server, "small");
  EXPECT_EQ(longest_wait(server, "small"), 1);
}

TEST(Residency, TheOldVersionServesUntilTheNewOneIsInAndKeepsItsStream) {
  SimulatedServer server(10);
  server.configure({{"a", 5, kAlways}}, true);
  server.run_until(10);
  server.ask("any", 600);
  server.keep_asking("any", 1, 0, 100);
  server.configure({{"b", 5, kAlways, 1, 20}}, true);
  server.run_until(1000);
  expect_all_served(server);
  EXPECT_EQ(longest_wait(server, "any"), 0);
  for (const SimulatedReply& reply : server.replies) {
    if (reply.asked_at == 30) continue;
    EXPECT_EQ(reply.revision, reply.asked_at > 30 ? 1 : 0);
  }
  EXPECT_EQ(server.info("any").name, "b");
}

TEST(Residency, InRamANewVersionLoadsBesideTheOldOneOnlyIfTheSystemHasRoomNow) {
  for (const int64_t free_ram : {4, 5}) {
    SimulatedServer server(10);
    server.free_ram = free_ram;
    server.configure({{.name = "a", .bytes = 10, .offer = kAlways, .device = kRam}});
    server.run_until(10);
    server.keep_asking("a", 1, 0, 100);
    server.configure({{.name = "a", .bytes = 10, .offer = kAlways, .revision = 1, .device = kRam}});
    server.run_until(200);
    expect_all_served(server);
    EXPECT_EQ(longest_wait(server, "a") > 0, free_ram == 4);
    EXPECT_EQ(server.replies.back().revision, 1);
  }
}

TEST(Residency, TheOldVersionComesBackIfTheNewOneIsDamaged) {
  for (const int64_t bytes : {5, 10}) {
    SimulatedServer server(10);
    server.configure({{"a", bytes, kAlways}});
    server.keep_asking("a", 1, 0, 100);
    server.at(10, [&] { server.configure({{"a", bytes, kAlways, 1, 1, true}}); });
    server.run_until(1000);
    expect_all_served(server);
    EXPECT_THAT(server.replies, Each(Field(&SimulatedReply::revision, 0)));
    EXPECT_EQ(server.loads["a"], bytes == 5 ? 2 : 3);
  }
}

TEST(Residency, ADamagedModelFailsOnlyItsOwnRequestsAndIsNotTriedForEach) {
  SimulatedServer server(10);
  server.configure({{"a", 5, kAlways}, {.name = "b", .bytes = 5, .is_damaged = true}});
  for (const char* model : {"a", "b"}) server.keep_asking(model, 1, 0.1, 60);
  server.run_until(100);
  for (const SimulatedReply& reply : server.replies) {
    EXPECT_EQ(reply.failure,
              reply.model == "a" ? "" : "The model b could not be loaded: a tensor is damaged");
  }
  EXPECT_THAT(server.loads["b"], testing::AllOf(testing::Ge(5), testing::Le(12)));
  EXPECT_EQ(server.info("b").state, ModelState::kFailed);
}

TEST(Residency, AModelThatCanNeverFitFailsAtOnce) {
  SimulatedServer server(10);
  server.configure({{"a", 5, kAlways}, {"b", 6}});
  server.run_until(10);
  ask_and_wait(server, "b");
  EXPECT_THAT(server.replies.at(0).failure, testing::HasSubstr("does not fit"));
  EXPECT_EQ(server.replies.at(0).wait(), 0);
}

TEST(Residency, ARemovedModelStillServesThoseWhoWereWaitingForIt) {
  SimulatedServer server(10);
  server.configure({{"a", 6}, {"b", 6}});
  server.ask("a", 100);
  server.ask("b", 1);
  server.at(10, [&] { server.configure({{"c", 10, kAlways}}); });
  server.run_until(200);
  EXPECT_EQ(server.open_requests(), 0);
  EXPECT_EQ(server.replies.size(), 2);
  EXPECT_EQ(server.info("c").state, ModelState::kLoaded);
  expect_all_served(server);
}

// Models come, go, grow, shrink and change how they are loaded, while any of them may be asked for.
class RandomReloads {
 public:
  explicit RandomReloads(unsigned seed) : random_(seed) {}

  void run(SimulatedServer& server) {
    reload(server);
    for (int event = 0; event < 400; ++event) {
      server.run_until(server.now() + draw(30) / 10.0);
      if (draw(25) == 0) reload(server);
      server.ask(models_[draw(static_cast<int>(models_.size()))].name, draw(8) == 0 ? 40 : 0.5);
    }
    server.run_until(server.now() + 1000);
  }

 private:
  int draw(int bound) { return static_cast<int>(random_() % bound); }

  // The two that may be always loaded take up to 6 of the 12, which leaves room for any other.
  void reload(SimulatedServer& server) {
    models_.clear();
    for (SimulatedModel& model : known_) {
      const bool is_small = model.name < "c";
      if (draw(3) == 0) {
        ++model.revision;
        model.bytes = 1 + draw(is_small ? 3 : 6);
        model.load_seconds = 0.1 + draw(4);
      }
      model.offer = {.is_on_demand = !is_small || draw(2) == 0};
      if (model.offer.is_on_demand && draw(2) == 0) model.offer.idle_seconds = 1 + draw(10);
      if (draw(5) != 0 || model.name == "e") models_.push_back(model);
    }
    server.configure(models_);
  }

  std::mt19937 random_;
  std::vector<SimulatedModel> known_{{"a", 3}, {"b", 3}, {"c", 6}, {"d", 5}, {"e", 4}};
  std::vector<SimulatedModel> models_;
};

TEST(Residency, NoRequestFailsOrStarvesUnderRandomLoadAndReloads) {
  for (unsigned seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(seed);
    SimulatedServer server(12);
    RandomReloads(seed).run(server);
    expect_all_served(server);
    EXPECT_EQ(server.replies.size(), 400);
    for (const char* model : {"a", "b", "c", "d", "e"}) EXPECT_LT(longest_wait(server, model), 400);
  }
}

}  // namespace
}  // namespace ternd
