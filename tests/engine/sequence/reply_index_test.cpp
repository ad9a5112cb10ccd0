#include "engine/sequence/reply_index.h"

#include <gtest/gtest.h>

#include <numeric>
#include <string>

#include "engine/sequence/lookup.h"

namespace ternd::test {
namespace {

constexpr int64_t kAmpleHistory = 64 << 20;

// A token for each character. The prompt is one of them.
void add_reply(ReplyIndex& index, const std::string& scope, const std::string& reply) {
  const std::string text = "?" + reply;
  index.add(scope, 0, std::vector<Token>(text.begin(), text.end()), 1);
}

// What the scope's replies suggest after a reply that has begun so, as far as they go.
template <typename Text>
Text recalled(const ReplyIndex& index, const std::string& scope, const Text& begun, size_t most) {
  const RecentReplies* replies = index.find(scope);
  std::vector<Token> text{'?'};
  Lookup lookup;
  lookup.index(text, 1);
  for (const auto token : begun) {
    text.push_back(token);
    lookup.advance(text, replies);
  }
  Text guesses;
  while (lookup.recalled().strength > 0 && guesses.size() < most) {
    const Token token = (*replies)[lookup.recalled().next + std::ssize(guesses)];
    if (token == RecentReplies::kGap) break;
    guesses.push_back(token);
  }
  return guesses;
}

std::string recalled_text(const ReplyIndex& index, const std::string& begun) {
  return recalled(index, "a", begun, 100);
}

// Tokens that no other call with another `first` has.
std::vector<Token> counting_from(Token first, int count) {
  std::vector<Token> tokens(count);
  std::iota(tokens.begin(), tokens.end(), first);
  return tokens;
}

bool still_has(const ReplyIndex& index, const std::string& scope, Token first) {
  return recalled(index, scope, counting_from(first, 40), 5) == counting_from(first + 40, 5);
}

TEST(ReplyIndex, GuessesTheRestOfOneReplyAndNoMore) {
  ReplyIndex index(kAmpleHistory);
  add_reply(index, "a", "read(notes.txt)");
  add_reply(index, "a", "write(plan.md)");
  EXPECT_EQ(recalled_text(index, "r"), "ead(notes.txt)");
  EXPECT_EQ(recalled_text(index, "Now I write("), "plan.md)");
  EXPECT_EQ(recalled_text(index, "xyz"), "");
}

TEST(ReplyIndex, PrefersTheLongestMatchAndThenTheLatest) {
  ReplyIndex index(kAmpleHistory);
  for (const char* reply : {"copy file one", "move file two", "move file three"}) {
    add_reply(index, "a", reply);
  }
  EXPECT_EQ(recalled_text(index, "copy file "), "one");
  EXPECT_EQ(recalled_text(index, "move file "), "three");
}

TEST(ReplyIndex, ResumesAfterOneArgumentHasChanged) {
  ReplyIndex index(kAmpleHistory);
  add_reply(index, "a", "search(path=OLD,limit=20)");
  EXPECT_EQ(recalled_text(index, "search(path=NEWER,"), "limit=20)");
}

TEST(ReplyIndex, KeepsScopesApart) {
  ReplyIndex index(kAmpleHistory);
  add_reply(index, "b", "the password is swordfish");
  EXPECT_EQ(index.find("a"), nullptr);
  add_reply(index, "a", "the weather is fine");
  EXPECT_EQ(recalled_text(index, "the password is "), "fine");
}

TEST(ReplyIndex, AScopeKeepsOnlyItsLatestText) {
  constexpr int kReplyTokens = 10'000;
  ReplyIndex index(kAmpleHistory);
  for (int i = 0; i < 30; ++i) index.add("a", 0, counting_from(i * kReplyTokens, kReplyTokens), 0);
  EXPECT_FALSE(still_has(index, "a", 0));
  EXPECT_TRUE(still_has(index, "a", 8 * kReplyTokens));
  EXPECT_TRUE(still_has(index, "a", 29 * kReplyTokens));
  EXPECT_LT(index.bytes(), 6 << 20);
}

// The flood has a new scope for each request, as a client can arrange with a salt.
TEST(ReplyIndex, StaysWithinItsBytesAtTheCostOfTheLargestAccount) {
  constexpr int64_t kBytes = 200'000;
  ReplyIndex index(kBytes);
  index.add("quiet", 1, counting_from(0, 1000), 0);
  for (int i = 1; i <= 300; ++i) {
    index.add("flood" + std::to_string(i), 2, counting_from(1000 * i, 60 + i), 0);
    ASSERT_LE(index.bytes(), kBytes);
  }
  EXPECT_TRUE(still_has(index, "quiet", 0));
  EXPECT_TRUE(still_has(index, "flood300", 300'000));
  EXPECT_EQ(index.find("flood1"), nullptr);

  index.add("huge", 3, counting_from(0, 20'000), 0);
  EXPECT_LE(index.bytes(), kBytes);
  EXPECT_TRUE(still_has(index, "quiet", 0));
}

}  // namespace
}  // namespace ternd::test
