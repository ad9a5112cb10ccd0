#include "kernels/cpu/sampler.h"

#include <gtest/gtest.h>

#include <cmath>
#include <limits>
#include <numeric>
#include <random>
#include <set>
#include <vector>

#include "kernels/reference/sampler.h"

namespace ternd {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

enum class RowShape { kPeaked, kNearlyFlat, kFlat, kFewValues, kRising, kDamaged };

template <typename Value>
Value pick(std::mt19937& random, std::initializer_list<Value> values) {
  return values.begin()[random() % values.size()];
}

std::vector<float> make_row(RowShape shape, int size, std::mt19937& random) {
  std::normal_distribution<float> normal;
  std::vector<float> row(size);
  for (int i = 0; i < size; ++i) {
    const float x = normal(random);
    switch (shape) {
      case RowShape::kPeaked: row[i] = 4 * x; break;
      case RowShape::kNearlyFlat: row[i] = 0.01F * x - 30; break;
      case RowShape::kFlat: row[i] = 2.5F; break;
      case RowShape::kFewValues: row[i] = std::round(x); break;
      case RowShape::kRising: row[i] = 0.01F * static_cast<float>(i); break;
      case RowShape::kDamaged: row[i] = pick(random, {x, x, kNan, -kInfinity, -3e38F}); break;
    }
  }
  return row;
}

std::vector<LogitAdjustment> make_adjustments(int size, std::mt19937& random) {
  std::vector<LogitAdjustment> adjustments;
  const int stride = pick(random, {1, 7, 100, size});
  for (Token token = static_cast<Token>(random() % stride); token < size; token += stride) {
    adjustments.push_back(
        {token, pick(random, {1.0F, 1.3F, 0.5F}), pick(random, {0.0F, -1.5F, 3.0F, -kInfinity})});
  }
  return adjustments;
}

// It may be shorter than the row, and has full, empty, sparse and dense words.
std::vector<uint64_t> make_mask(int size, std::mt19937& random) {
  const int covered = pick(random, {size, 1 + size / 2});
  std::vector<uint64_t> words(divide_up(covered, 64));
  for (uint64_t& word : words) {
    const uint64_t bits = uint64_t{random()} << 32 | random();
    word = pick<uint64_t>(random, {0, ~uint64_t{0}, bits, uint64_t{1} << bits % 64});
  }
  const auto token = static_cast<Token>(random() % covered);
  words[token / 64] |= uint64_t{1} << token % 64;
  return words;
}

SampleRequest make_request(int size, std::mt19937& random) {
  SampleRequest request{
      .temperature = pick(random, {0.0F, 1e-44F, 1e-6F, 0.3F, 1.0F, 1.0F, 2.0F, 1e30F, kInfinity}),
      .top_k = pick(random, {0, 0, 0, 1, 2, 40, size / 2, size, size + 5}),
      .top_p = pick(random, {1.0F, 1.0F, 0.0F, 1e-3F, 0.5F, 0.9F, 0.99F}),
      .min_p = pick(random, {0.0F, 0.0F, 0.0F, 1e-4F, 0.05F, 1.0F}),
      .seed = random(),
      .position = static_cast<Position>(random() % 5000),
      .top_logprobs = pick<std::optional<int>>(random, {std::nullopt, 0, 3, kMaxTopLogprobs})};
  if (random() % 8 == 0) request.forced = static_cast<Token>(random() % size);
  return request;
}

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
    const std::vector<float> row = make_row(GetParam(), size, random);
    for (int trial = 0; trial < (size > 10'000 ? 8 : 200); ++trial) {
      SCOPED_TRACE(testing::Message() << size << " tokens, trial " << trial);
      const std::vector<LogitAdjustment> adjustments = make_adjustments(size, random);
      SampleRequest request = make_request(size, random);
      if (trial % 2 == 1) request.adjustments = adjustments;
      const std::vector<uint64_t> mask = make_mask(size, random);
      if (trial % 3 == 1) request.allowed = mask;
      expect_as_reference(sampler, row, request);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Shapes, SamplerOnRows,
                         testing::Values(RowShape::kPeaked, RowShape::kNearlyFlat, RowShape::kFlat,
                                         RowShape::kFewValues, RowShape::kRising,
                                         RowShape::kDamaged));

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
