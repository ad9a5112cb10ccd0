#include "engine/sequence/lookup.h"

#include <gtest/gtest.h>

#include <string>

#include "tests/support/fake_runner.h"

namespace ternd::test {
namespace {

// The first `count` guesses after the text, a token for each character.
std::string looked_up(std::string_view prompt, std::string_view reply, int count) {
  std::vector<Token> text(prompt.begin(), prompt.end());
  Lookup lookup;
  lookup.index(text, static_cast<Position>(text.size()));
  for (const char letter : reply) {
    text.push_back(letter);
    lookup.advance(text);
  }
  std::string guesses;
  for (int i = 0; i < count && lookup.match().strength > 0; ++i) {
    guesses += static_cast<char>(lookup.guess(text, i));
  }
  return guesses;
}

TEST(Lookup, GuessesNothingAfterANewToken) { EXPECT_EQ(looked_up("abcabc", "x", 3), ""); }

TEST(Lookup, PrefersTheLongestMatch) { EXPECT_EQ(looked_up("abcd12 cd34 ", "abcd", 2), "12"); }

TEST(Lookup, PrefersTheLatestOfEqualMatches) { EXPECT_EQ(looked_up("ab12-ab34+", "ab", 2), "34"); }

TEST(Lookup, FindsMatchesInTheReply) { EXPECT_EQ(looked_up("?", "hello, he", 3), "llo"); }

TEST(Lookup, RepeatsAMatchThatRunsIntoTheEnd) { EXPECT_EQ(looked_up("?", "abca", 7), "bcabcab"); }

TEST(Lookup, ResumesACopyAfterAChange) {
  EXPECT_EQ(looked_up("return OLD(first) + g(second)", "return NEWER(", 5), "first");
}

TEST(Lookup, FindsTheStartOfALongText) {
  std::vector<Token> text = random_tokens(100000, 1);
  Lookup lookup;
  lookup.index(text, 100000);
  for (Position copied = 0; copied < 100; ++copied) {
    text.push_back(text[copied]);
    lookup.advance(text);
    if (copied >= 20) {
      ASSERT_EQ(lookup.match().next, copied + 1);
    }
  }
}

}  // namespace
}  // namespace ternd::test
