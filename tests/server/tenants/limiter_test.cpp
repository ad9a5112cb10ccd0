#include "server/tenants/limiter.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "server/api/limit_replies.h"

namespace ternd {
namespace {

using testing::FieldsAre;
using testing::Optional;
using testing::Pair;

constexpr double kNoon = 20'000.5 * kSecondsPerDay;

class Limits : public testing::Test {
 protected:
  void spend(int64_t tokens) { Limiter::Permit(limiter, tenant, 1).charge(tokens); }

  std::optional<LimitReached> refusal(int sequences = 1) {
    try {
      limiter.check(tenant, sequences);
      return std::nullopt;
    } catch (const LimitReached& reached) {
      return reached;
    }
  }

  double now = kNoon;
  Tenant tenant{.name = "a"};
  Limiter limiter{2, {{"restored", 90}}, [this] { return now; }};
};

TEST_F(Limits, RequestsRefillContinuouslyAndIdlenessSavesNoMoreThanAMinute) {
  tenant.limits.requests_per_minute = 3;
  for (int round = 0; round < 2; ++round) {
    for (int i = 0; i < 3; ++i) spend(0);
    EXPECT_EQ(refusal().value().limit, Limit::kRequestsPerMinute);
    now += 15;
    EXPECT_NEAR(refusal().value().wait_seconds, 5, 1e-6);
    now += 5.001;
    spend(0);
    EXPECT_TRUE(refusal());
    now += 3600;
  }
}

TEST_F(Limits, AnOverdraftIsAllowedAndThenRepaid) {
  tenant.limits.tokens_per_minute = 60;
  spend(59);
  spend(121);
  const LimitReached reached = refusal().value();
  EXPECT_EQ(reached.limit, Limit::kTokensPerMinute);
  EXPECT_EQ(reached.wait_seconds, 121);
  EXPECT_THAT(reached.standing.tokens, Optional(FieldsAre(60, 0, 180)));
  now += 121;
  EXPECT_FALSE(refusal());
}

TEST_F(Limits, TheLongerWaitIsReported) {
  tenant.limits = {.requests_per_minute = 1, .tokens_per_minute = 60};
  spend(70);
  EXPECT_EQ(refusal().value().limit, Limit::kRequestsPerMinute);
  now += 600;
  spend(700);
  EXPECT_EQ(refusal().value().limit, Limit::kTokensPerMinute);
}

TEST_F(Limits, ADayEndsAtMidnightInUtc) {
  tenant = {.name = "restored", .limits = {.tokens_per_day = 100}};
  spend(10);
  EXPECT_EQ(refusal().value().wait_seconds, 12 * 3600);
  now += 12 * 3600 - 1;
  EXPECT_EQ(refusal().value().limit, Limit::kTokensPerDay);
  now += 1;
  EXPECT_THAT(Limiter::Permit(limiter, tenant, 1).standing().tokens,
              Optional(FieldsAre(100, 100, kSecondsPerDay)));
}

TEST_F(Limits, AClockThatIsSetBackGivesAndTakesNothing) {
  tenant.limits.requests_per_minute = 1;
  spend(0);
  now -= 3600;
  EXPECT_NEAR(refusal().value().wait_seconds, 60, 1e-6);
}

TEST_F(Limits, AMidnightThatComesTwiceRenewsNothing) {
  tenant.limits.tokens_per_day = 100;
  spend(100);
  for (const int days : {-1, 1}) {
    now += days * kSecondsPerDay;
    EXPECT_TRUE(refusal());
  }
}

TEST_F(Limits, WhatWasSpentOutlastsAChangeOfLimits) {
  tenant.limits.tokens_per_minute = 100;
  spend(150);
  tenant.limits.tokens_per_minute = 200;
  EXPECT_EQ(Limiter::Permit(limiter, tenant, 1).standing().tokens.value().remaining, 50);
  tenant.limits = {.tokens_per_day = 150};
  EXPECT_EQ(refusal().value().limit, Limit::kTokensPerDay);
}

TEST_F(Limits, ALowerLimitEmptiesTheBalanceAndAddsNoDebt) {
  tenant.limits = {.requests_per_minute = 100, .tokens_per_minute = 6000};
  for (int i = 0; i < 50; ++i) spend(0);
  spend(6009);
  tenant.limits = {.requests_per_minute = 10, .tokens_per_minute = 60};
  EXPECT_EQ(refusal().value().wait_seconds, 10);
  now += 10;
  EXPECT_FALSE(refusal());
}

TEST_F(Limits, ARefusalTakesNothingAndTenantsAreApart) {
  tenant.limits = {.requests_per_minute = 2, .concurrent_requests = 1};
  {
    const Limiter::Permit open(limiter, tenant, 1);
    EXPECT_THROW(spend(0), LimitReached);
    EXPECT_EQ(refusal().value().limit, Limit::kConcurrency);
    EXPECT_NO_THROW(limiter.check({.name = "b", .limits = tenant.limits}, 1));
  }
  EXPECT_FALSE(refusal());
}

TEST_F(Limits, TheQueueCountsEveryChoice) {
  tenant.limits.queue_length = 3;
  EXPECT_FALSE(refusal(100)) << "alone, a request of any size is served";
  Limiter::Permit open(limiter, tenant, 4);
  EXPECT_FALSE(refusal(1));
  EXPECT_EQ(refusal(2).value().limit, Limit::kQueue);
  open.end_sequence();
  EXPECT_FALSE(refusal(2));
}

TEST(LimitReplies, WaitsAreRoundedUpAndResetsAreGoDurations) {
  const Standing standing{Allowance{60, 59, 0.0195}, Allowance{1000, 0, 7205.5}};
  const api::ApiError error = api::limit_error({Limit::kTokensPerMinute, 1.0005, standing, "slow"});
  EXPECT_THAT(
      error.headers(),
      testing::UnorderedElementsAre(
          Pair("x-ratelimit-limit-requests", "60"), Pair("x-ratelimit-remaining-requests", "59"),
          Pair("x-ratelimit-reset-requests", "20ms"), Pair("x-ratelimit-limit-tokens", "1000"),
          Pair("x-ratelimit-remaining-tokens", "0"), Pair("x-ratelimit-reset-tokens", "2h0m5.5s"),
          Pair("Retry-After", "2"), Pair("retry-after-ms", "1001")));
}

}  // namespace
}  // namespace ternd
