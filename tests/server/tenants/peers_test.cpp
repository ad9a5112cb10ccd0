#include "server/tenants/cluster/peers.h"

#include <gtest/gtest.h>

#include <array>

namespace ternd {
namespace {

// Replicas with clocks of their own, and the database between them, in simulated time.
class SharedLimits : public testing::Test {
 protected:
  struct Replica {
    Replica(std::string name, const double& time, double skew)
        : id(std::move(name)), limiter(8, {}, [&time, skew] { return time + skew; }) {}

    std::string id;
    Limiter limiter;
    Peers peers{limiter, id};
  };

  void sync(Replica& replica) {
    const ActivityByTenant own = replica.limiter.activity();
    database.replicas[replica.id] = {.seen_at = database.now, .tenants = own};
    replica.peers.absorb(database, own, {&tenant, 1});
  }

  void pass_round() {
    database.now += 0.25;
    for (Replica* replica : all) sync(*replica);
  }

  bool spend(Replica& replica, int64_t tokens) try {
    Limiter::Permit(replica.limiter, tenant, 1).charge(tokens);
    database.spent_today[tenant.name] += tokens;
    return true;
  } catch (const LimitReached&) {
    return false;
  }

  int64_t tokens_left(Replica& replica) {
    return Limiter::Permit(replica.limiter, tenant, 1).standing().tokens.value().remaining;
  }

  ClusterView database{.now = 20'000.5 * kSecondsPerDay};
  Tenant tenant{.name = "t"};
  Replica a{"a", database.now, 0};
  Replica b{"b", database.now, 7200};
  Replica c{"c", database.now, -3 * kSecondsPerDay};
  std::array<Replica*, 3> all{&a, &b, &c};
};

TEST_F(SharedLimits, ThreeReplicasTogetherGetWhatOneWould) {
  tenant.limits.tokens_per_minute = 600;
  int64_t spent = 0;
  for (int round = 0; round < 10 * 60 * 4; ++round) {
    pass_round();
    for (Replica* replica : all) spent += spend(*replica, 2) ? 2 : 0;
  }
  EXPECT_NEAR(static_cast<double>(spent), 11 * 600, 2 * 24);  // two seconds of asking
}

TEST_F(SharedLimits, WhatWasRefilledDuringAnOutageIsNotChargedAfterIt) {
  tenant.limits.tokens_per_minute = 600;
  pass_round();
  pass_round();
  for (int second = 0; second < 3600; ++second) {
    database.now += 1;
    ASSERT_TRUE(spend(a, 10));
  }
  ASSERT_TRUE(spend(a, 290));
  pass_round();
  EXPECT_EQ(tokens_left(b), 302);
}

TEST_F(SharedLimits, ALowerLimitOnANewReplicaIsNoOverdraft) {
  tenant.limits.tokens_per_minute = 6000;
  spend(a, 5000);
  sync(a);
  tenant.limits.tokens_per_minute = 60;
  sync(b);
  EXPECT_FALSE(spend(b, 1));
  database.now += 1;
  EXPECT_TRUE(spend(b, 1));
}

TEST_F(SharedLimits, TokensStayCountedBetweenARequestsEndAndItsRow) {
  tenant.limits.tokens_per_day = 100;
  {
    Limiter::Permit running(a.limiter, tenant, 1);
    running.charge(70);
    pass_round();
    EXPECT_EQ(tokens_left(b), 30);
  }
  pass_round();
  EXPECT_EQ(tokens_left(b), 30);
  database.spent_today[tenant.name] = 70;
  for (int round = 0; round < 20; ++round) pass_round();
  EXPECT_EQ(tokens_left(a), 30);
  EXPECT_EQ(tokens_left(b), 30);
}

TEST_F(SharedLimits, WithoutTheDatabaseOthersTokensLastUntilMidnightButNotTheirRequests) {
  tenant.limits = {.tokens_per_day = 100, .concurrent_requests = 1};
  spend(a, 70);
  const Limiter::Permit running(a.limiter, tenant, 1);
  pass_round();
  EXPECT_FALSE(spend(b, 0));
  b.limiter.forget_open_elsewhere();
  database.now += 11.9 * 3600;
  EXPECT_EQ(tokens_left(b), 30);
  database.now += 0.2 * 3600;
  EXPECT_EQ(tokens_left(b), 100);
}

TEST_F(SharedLimits, ASilentReplicasRequestsExpire) {
  tenant.limits.concurrent_requests = 1;
  const Limiter::Permit running(a.limiter, tenant, 1);
  sync(a);
  database.now += 4.9;
  sync(b);
  EXPECT_FALSE(spend(b, 0));
  database.now += 0.2;
  sync(b);
  EXPECT_TRUE(spend(b, 0));
}

}  // namespace
}  // namespace ternd
