#include "engine/sequence/likely_tokens.h"

#include <gmock/gmock.h>

#include <algorithm>

namespace ternd {
namespace {

constexpr int kLargeVocabulary = 248'320;

std::vector<Token> common_tokens(int count) {
  std::vector<Token> text;
  for (int i = 0; i < count; ++i) text.push_back(i * 97 % 9000);
  return text;
}

TEST(LikelyTokens, ASmallVocabularyIsScoredWhole) {
  EXPECT_EQ(LikelyTokens().choose(common_tokens(100), 32'000).leading, 0);
}

TEST(LikelyTokens, AreTheCommonestAndThoseThatTheTextHasUsed) {
  std::vector<Token> text{248'045, 70'000, 5, 70'000};
  for (const Token token : common_tokens(500)) text.push_back(token);
  LikelyTokens likely;
  const ScoredTokens first = likely.choose(text, kLargeVocabulary);
  EXPECT_EQ(first.leading, 16'384);
  EXPECT_THAT(std::vector(first.others.begin(), first.others.end()),
              testing::ElementsAre(70'000, 248'045));

  text.insert(text.end(), {20'000, kLargeVocabulary});  // the drafter lacks the second
  const ScoredTokens second = likely.choose(text, kLargeVocabulary);
  EXPECT_THAT(std::vector(second.others.begin(), second.others.end()),
              testing::ElementsAre(20'000, 70'000, 248'045));
}

TEST(LikelyTokens, GrowWhileNewRareTokensKeepComing) {
  LikelyTokens likely;
  std::vector<Token> text;
  const auto leading_after = [&](Token first, int step) {
    for (int i = 0; i < 1500; ++i) text.push_back(first + step * i);
    const ScoredTokens scored = likely.choose(text, kLargeVocabulary);
    EXPECT_TRUE(std::ranges::is_sorted(scored.others));
    EXPECT_LE(scored.others.size(), LikelyTokens::kMostOthers);
    return scored.leading;
  };
  EXPECT_EQ(leading_after(40'000, 3), 65'536);
  EXPECT_EQ(leading_after(100'000, 3), 0);
  EXPECT_EQ(leading_after(200'000, 0), 16'384);
  const std::span<const Token> others = likely.choose(text, kLargeVocabulary).others;
  EXPECT_EQ(others.front(), 100'000 + 3 * (1500 - 1023));  // the least lately used have gone
  EXPECT_EQ(others.back(), 200'000);
}

}  // namespace
}  // namespace ternd
