#include "kernels/cpu/sampler.h"

#include <gtest/gtest.h>

#include <cmath>
#include <limits>
#include <numeric>
#include <random>
#include <set>
#include <vector>

#include "kernels/checks/random_draws.h"
#include "kernels/reference/sampler.h"

namespace ternd {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

using checks::RowShape;

void expect_logprob(float actual, float expected) {
  if (actual != expected) {
    EXPECT_NEAR(actual, expected, 1e-6 * (2 - expected));
  }
}

void expect_as_reference(cpu::Sampler& sampler, const std::vector<float>& row,
                         const SampleRequest& request) {
  const SampledToken actual = sampler.sample(row, request);
  const SampledToken expected = reference::sample(row, request);
  ASSERT_EQ(actual.token, expected.token);
  expect_logprob(actual.logprob, expected.logprob);
  ASSERT_EQ(actual.top_count, expected.top_count);
  for (int i = 0; i < expected.top_count; ++i) {
    EXPECT_EQ(actual.top[i].token, expected.top[i].token);
    expect_logprob(actual.top[i].logprob, expected.top[i].logprob);
  }
}

class SamplerOnRows : public testing::TestWithParam<RowShape> {};

TEST_P(SamplerOnRows, MatchesTheReference) {
  std::mt19937 random(static_cast<int>(GetParam()));
  cpu::Sampler sampler;
  for (const int size : {1, 3, 64, 65, 150'001, 1000, 5003}) {
    const std::vector<float> row = checks::random_logits(GetParam(), size, random);
    for (int trial = 0; trial < (size > 10'000 ? 8 : 200); ++trial) {
      SCOPED_TRACE(testing::Message() << size << " tokens, trial " << trial);
      const checks::RandomDraw draw(size, trial, random);
      const SampleRequest request = draw.request();
      expect_as_reference(sampler, row, request);
    }
  }
}

TEST_P(SamplerOnRows, MatchesTheReferenceWithTheRarerSamplers) {
  std::mt19937 random(static_cast<int>(GetParam()));
  cpu::Sampler sampler;
  for (const int size : {1, 3, 65, 1000, 20'001}) {
    const std::vector<float> row = checks::random_logits(GetParam(), size, random);
    for (int trial = 0; trial < (size > 10'000 ? 12 : 200); ++trial) {
      SCOPED_TRACE(testing::Message() << size << " tokens, trial " << trial);
      checks::RandomDraw draw(size, trial, random);
      draw.add_rare_samplers(random);
      expect_as_reference(sampler, row, draw.request());
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Shapes, SamplerOnRows, testing::ValuesIn(checks::kRowShapes));

// The probabilities are 1/2, 1/4 and twice 1/8.
TEST(SamplerChecks, MoveAThresholdOnlyIfItLiesOnAToken) {
  const std::vector<float> row{std::log(4.0F), std::log(2.0F), 0, 0};
  const auto cleared = [&](float top_p, RareSamplers rare) {
    return checks::clear_of_edges(row, {.temperature = 1,
                                        .top_p = top_p,
                                        .rare = rare,
                                        .top_logprobs = 4,
                                        .reports_after_sampling = true});
  };
  const auto is_just_below = [](float moved, float edge) {
    return moved < edge * 0.9999F && moved > edge * 0.999F;
  };
  EXPECT_PRED2(is_just_below, cleared(0.75F, {}).top_p, 0.75F);
  EXPECT_PRED2(is_just_below, cleared(1, {.typical_p = 0.75F}).rare.typical_p, 0.75F);
  const SampleRequest xtc = cleared(1, {.xtc_probability = 1, .xtc_threshold = 0.25F});
  EXPECT_PRED2(is_just_below, xtc.rare.xtc_threshold, 0.25F);
  EXPECT_EQ(xtc.top_p, 1);
  EXPECT_EQ(cleared(0.7F, {}).top_p, 0.7F);
}

std::set<Token> drawn_tokens(const std::vector<float>& row, SampleRequest request) {
  cpu::Sampler sampler;
  std::set<Token> tokens;
  for (request.position = 0; request.position < 300; ++request.position) {
    expect_as_reference(sampler, row, request);
    tokens.insert(sampler.sample(row, request).token);
  }
  return tokens;
}

std::vector<float> logits_of(std::vector<float> probabilities) {
  for (float& value : probabilities) value = std::log(value) + 7;
  return probabilities;
}

TEST(Sampler, TruncatesInOrderAndBeforeTemperature) {
  const std::vector<float> row = logits_of({0.1F, 0.4F, 0.2F, 0.3F});
  EXPECT_EQ(drawn_tokens(row, {.temperature = 9, .top_p = 0.75F}), (std::set{1, 2, 3}));
  // Top-k leaves 0.9, of which the first two tokens hold more than three quarters.
  EXPECT_EQ(drawn_tokens(row, {.temperature = 9, .top_k = 3, .top_p = 0.75F}), (std::set{1, 3}));
  // Had min-p come first, top-p would keep two tokens.
  EXPECT_EQ(drawn_tokens(row, {.temperature = 9, .top_p = 0.75F, .min_p = 0.4F}),
            (std::set{1, 2, 3}));
  EXPECT_EQ(drawn_tokens(row, {.temperature = 9, .min_p = 0.6F}), (std::set{1, 3}));
  EXPECT_EQ(drawn_tokens(row, {.temperature = 9, .top_p = 0}), std::set{1});
}

TEST(Sampler, GivesTiesToTheLowestToken) {
  const std::vector<float> row = {1, 5, 5, 5, 5};
  EXPECT_EQ(drawn_tokens(row, {}), std::set{1});
  EXPECT_EQ(drawn_tokens(row, {.temperature = 1, .top_k = 2}), (std::set{1, 2}));
  EXPECT_EQ(drawn_tokens(row, {.temperature = 1, .top_p = 0.6F}), (std::set{1, 2, 3}));
}

TEST(Sampler, SurvivesLogitsThatAreNotFinite) {
  const SampleRequest request{.temperature = 1, .top_k = 3, .top_p = 0.9F, .top_logprobs = 5};
  EXPECT_EQ(drawn_tokens({kNan, 0, -kInfinity, 0}, request), (std::set{1, 3}));
  EXPECT_EQ(drawn_tokens({9, kInfinity, kNan, kInfinity}, request), (std::set{1, 3}));
  EXPECT_EQ(drawn_tokens({kNan, -kInfinity, kNan}, request), std::set{0});

  const LogitAdjustment bans[] = {{0, 1, -kInfinity}, {1, 1, -kInfinity}};
  EXPECT_EQ(drawn_tokens({1, kInfinity, -50}, {.temperature = 1, .adjustments = bans}),
            std::set{2});
  EXPECT_EQ(drawn_tokens({1, 2}, {.temperature = 1, .adjustments = bans}), std::set{0});
}

TEST(Sampler, DrawsOnlyAllowedTokensWhateverTheirBias) {
  std::vector<float> row(200, 9);
  row[1] = row[2] = 0;
  const uint64_t allowed[] = {0b110};
  const LogitAdjustment bias[] = {{0, 1, kInfinity}, {150, 1, 100}};
  EXPECT_EQ(
      drawn_tokens(row, {.temperature = 1, .top_k = 2, .adjustments = bias, .allowed = allowed}),
      (std::set{1, 2}));
  const LogitAdjustment bans[] = {{1, 1, -kInfinity}, {2, 1, -kInfinity}};
  EXPECT_EQ(drawn_tokens(row, {.temperature = 1, .adjustments = bans, .allowed = allowed}),
            std::set{1});
}

TEST(Sampler, AMaskLeavesLogprobsAlone) {
  const uint64_t allowed[] = {0b001};
  const SampledToken result =
      cpu::Sampler().sample(logits_of({0.1F, 0.6F, 0.3F}), {.top_logprobs = 1, .allowed = allowed});
  EXPECT_EQ(result.token, 0);
  EXPECT_NEAR(result.logprob, std::log(0.1), 1e-5);
  EXPECT_EQ(result.top[0].token, 1);
}

TEST(Sampler, PenalisesByTheLogitsSign) {
  const LogitAdjustment penalty[] = {{0, 2, 0}};
  EXPECT_EQ(drawn_tokens({4, 3}, {.adjustments = penalty}), std::set{1});
  EXPECT_EQ(drawn_tokens({-2, -3}, {.adjustments = penalty}), std::set{1});
}

TEST(Sampler, ReportsTheModelsOwnLogprobs) {
  const LogitAdjustment bias[] = {{0, 1, 100}};
  const SampledToken result = cpu::Sampler().sample(
      logits_of({0.1F, 0.6F, 0.3F}), {.temperature = 0.5F, .adjustments = bias, .top_logprobs = 2});
  EXPECT_EQ(result.token, 0);
  EXPECT_NEAR(result.logprob, std::log(0.1), 1e-5);
  ASSERT_EQ(result.top_count, 2);
  EXPECT_EQ(result.top[0].token, 1);
  EXPECT_NEAR(result.top[0].logprob, std::log(0.6), 1e-5);
  EXPECT_EQ(result.top[1].token, 2);
}

// Passes if the chi-square statistic is within five standard deviations of its mean.
testing::AssertionResult fits(const std::vector<int>& counts, const std::vector<double>& weights) {
  const double scale = std::accumulate(counts.begin(), counts.end(), 0.0) /
                       std::accumulate(weights.begin(), weights.end(), 0.0);
  double statistic = 0;
  for (size_t i = 0; i < counts.size(); ++i) {
    statistic += std::pow(counts[i] - weights[i] * scale, 2) / (weights[i] * scale);
  }
  const double freedom = static_cast<double>(counts.size()) - 1;
  return testing::AssertionResult(std::abs(statistic - freedom) < 5 * std::sqrt(2 * freedom))
         << "chi-square is " << statistic << " with " << freedom << " degrees of freedom";
}

TEST(Sampler, FrequenciesFollowTheDistribution) {
  // Token i has probability (1 - q) q^i with q = exp(-0.02), cut off at 200 tokens.
  std::vector<float> row(200);
  for (size_t i = 0; i < row.size(); ++i) row[i] = -0.02F * static_cast<float>(i);
  const std::pair<SampleRequest, int> requests_and_kept[] = {
      {{.temperature = 1}, 200},
      {{.temperature = 2.5F}, 200},
      {{.temperature = 0.7F, .top_k = 70}, 70},
      {{.temperature = 1.5F, .top_p = 0.8F}, 77},   // 1 - q^n >= 0.8 (1 - q^200) from n = 76.9
      {{.temperature = 0.8F, .min_p = 0.1F}, 116},  // q^i >= 0.1 up to i = 115.1
  };
  cpu::Sampler sampler;
  for (auto [request, kept] : requests_and_kept) {
    std::vector<double> weights(kept);
    for (int i = 0; i < kept; ++i) weights[i] = std::exp(row[i] / request.temperature);
    std::vector<int> counts(kept);
    for (int draw = 0; draw < 40'000; ++draw) {
      request.seed = draw / 200;
      request.position = draw % 200;
      ++counts.at(sampler.sample(row, request).token);
    }
    EXPECT_TRUE(fits(counts, weights)) << "temperature " << request.temperature;
  }
}

TEST(Sampler, XtcActsOnItsShareOfTheDraws) {
  const std::vector<float> row = logits_of({0.5F, 0.3F, 0.15F, 0.05F});
  SampleRequest request{.temperature = 1,
                        .rare = {.xtc_probability = 0.25F, .xtc_threshold = 0.1F}};
  cpu::Sampler sampler;
  std::vector<int> counts(row.size());
  for (; request.position < 20'000; ++request.position)
    ++counts[sampler.sample(row, request).token];
  // A quarter of the time, the last two tokens share everything, three to one.
  EXPECT_TRUE(
      fits(counts, {0.75 * 0.5, 0.75 * 0.3, 0.75 * 0.15 + 0.25 * 0.75, 0.75 * 0.05 + 0.25 * 0.25}));
}

TEST(Sampler, NeighbouringSeedsAndPositionsDrawIndependently) {
  constexpr int kTokens = 12;
  const std::vector<float> row(kTokens, 0);
  cpu::Sampler sampler;
  const auto draw = [&](uint64_t seed, Position position) {
    return sampler.sample(row, {.temperature = 1, .seed = seed, .position = position}).token;
  };
  for (const auto& [seed_step, position_step] : {std::pair{0, 1}, {1, 0}, {1, -1}}) {
    std::vector<int> pairs(kTokens * kTokens);
    for (int i = 1; i <= 10'000; ++i) {
      ++pairs[draw(i, 3 * i) * kTokens + draw(i + seed_step, 3 * i + position_step)];
    }
    EXPECT_TRUE(fits(pairs, std::vector<double>(pairs.size(), 1)));
  }
}

}  // namespace
}  // namespace ternd
