#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <numeric>

#include "engine/base/error.h"
#include "engine/commands/perplexity/baseline.h"
#include "tests/support/files.h"

namespace ternd::perplexity {
namespace {

std::vector<float> logits_of(std::vector<float> probabilities, float offset) {
  for (float& value : probabilities) value = std::log(value) + offset;
  return probabilities;
}

TEST(Distribution, HasTheTextbookDivergenceWhateverTheLogitsOffset) {
  const std::vector<float> p_logits = logits_of({0.36F, 0.48F, 0.16F}, 100);
  const std::vector<float> q_logits(3, -800);
  const Distribution p(p_logits);
  const Distribution q(q_logits);
  EXPECT_NEAR(p.logprob(2), std::log(0.16), 1e-5);
  EXPECT_EQ(p.likeliest(), 1);
  EXPECT_EQ(q.likeliest(), 0);
  // The sums of p ln 3p, and of ln(1 / 3p) / 3.
  EXPECT_NEAR(p.divergence_to(q), 0.0852996, 1e-5);
  EXPECT_NEAR(q.divergence_to(p), 0.097455, 1e-5);
  EXPECT_EQ(p.divergence_to(p), 0);
}

TEST(Distribution, RefusesALogitThatIsNotFinite) {
  const std::vector<float> logits{0, NAN, 1};
  EXPECT_THROW(Distribution{logits}, Error);
}

TEST(Series, GivesTheMeanWithItsStandardErrorAndQuantiles) {
  Series series;
  for (const double value : {9, 2, 4, 4, 7, 4, 5, 5}) series.add(value);
  const double error = std::sqrt(32.0 / 7 / 8);
  EXPECT_DOUBLE_EQ(series.mean().value, 5);
  EXPECT_DOUBLE_EQ(series.mean().standard_error, error);
  EXPECT_DOUBLE_EQ(series.exp_of_mean().value, std::exp(5));
  EXPECT_DOUBLE_EQ(series.exp_of_mean().standard_error, std::exp(5) * error);
  EXPECT_DOUBLE_EQ(series.quantile(0.5), 4.5);
  EXPECT_NEAR(series.quantile(0.99), 8.86, 1e-12);
  EXPECT_DOUBLE_EQ(series.quantile(1), 9);
}

TEST(Windows, AreWholeAndStartWithBos) {
  std::vector<Token> text(14);
  std::iota(text.begin(), text.end(), 0);
  EXPECT_THAT(Windows::cut(text, 4, 2, 99).tokens, testing::ElementsAre(99, 1, 2, 3, 99, 5, 6, 7));
  const Windows all = Windows::cut(text, 6, 5, std::nullopt);
  EXPECT_THAT(all.tokens, testing::ElementsAreArray(text.data(), 12));
  EXPECT_EQ(all.scored_rows(), 4);
}

TEST(Baseline, KeepsADistributionToWithinANegligibleDivergence) {
  std::vector<float> logits(1000);
  for (size_t i = 0; i < logits.size(); ++i) logits[i] = 25 * std::sin(static_cast<float>(i));
  const Distribution row(logits);
  const test::TemporaryFolder folder;
  const BaselineKey key{.rows = 1, .vocabulary = 1000};
  BaselineWriter writer(folder / "baseline", key);
  writer.add(row, 11);  // lies 50 below the largest
  writer.commit();

  BaselineReader reader = BaselineReader::open(folder / "baseline", key).value();
  const BaselineReader::Row kept = reader.next();
  EXPECT_LT(kept.distribution.divergence_to(row), 1e-7);
  EXPECT_EQ(kept.score.likeliest, row.likeliest());
  EXPECT_FLOAT_EQ(kept.score.next_logprob, static_cast<float>(row.logprob(11)));
}

TEST(Baseline, IsRefusedAtOnceIfTheDiskCannotHoldIt) {
  const test::TemporaryFolder folder;
  const BaselineKey key{.rows = int64_t{1} << 40, .vocabulary = 250'000};
  EXPECT_THAT([&] { BaselineWriter(folder / "baseline", key); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("lower perplexity.chunks")));
}

}  // namespace
}  // namespace ternd::perplexity
