#include "server/reply/text/stop_matcher.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <optional>
#include <random>

#include "engine/base/utf8.h"

namespace ternd {
namespace {

using Stops = std::vector<std::string>;

// The text before the first stop string to be completed, by trying every end.
std::optional<std::string> naive_cut(std::string_view text, const Stops& stops) {
  for (size_t end = 1; end <= text.size(); ++end) {
    size_t longest = 0;
    for (const std::string& stop : stops) {
      if (text.substr(0, end).ends_with(stop)) longest = std::max(longest, stop.size());
    }
    if (longest > 0) return std::string(text.substr(0, end - longest));
  }
  return std::nullopt;
}

// All that may be given out after `text`.
std::string naive_decided(std::string_view text, const Stops& stops) {
  if (const auto cut = naive_cut(text, stops)) return *cut;
  for (size_t begin = 0; begin < text.size(); ++begin) {
    for (const std::string& stop : stops) {
      if (stop.starts_with(text.substr(begin))) return std::string(text.substr(0, begin));
    }
  }
  return std::string(text);
}

void expect_naive_result(const std::vector<std::string_view>& pieces, const Stops& stops) {
  Utf8Decoder decoder;
  StopMatcher matcher(stops);
  std::string seen;
  std::string given;
  for (const std::string_view piece : pieces) {
    const std::string text = decoder.push(piece);
    seen += text;
    given += matcher.push(text);
    ASSERT_EQ(given, naive_decided(seen, stops)) << seen;
    ASSERT_EQ(matcher.stopped(), naive_cut(seen, stops).has_value()) << seen;
    ASSERT_TRUE(is_valid_utf8(given));
  }
  ASSERT_EQ(given + matcher.finish(), naive_cut(seen, stops).value_or(seen));
}

TEST(StopMatcher, AgreesWithANaiveSearchAtEverySplit) {
  const std::string_view text = "aabaaé€è😀ab";
  const std::vector<Stops> cases = {
      {},     {""},   {"aabaab"},      {"abaa", "ba"}, {"aé€", "€"},
      {"€é"}, {"è😀"}, {"😀abc", "bcd"}, {"a"},          {"aabaaé€x", "aé"},
  };
  for (const Stops& stops : cases) {
    for (size_t i = 0; i <= text.size(); ++i) {
      for (size_t j = i; j <= text.size(); ++j) {
        expect_naive_result({text.substr(0, i), text.substr(i, j - i), text.substr(j)}, stops);
      }
    }
  }
}

TEST(StopMatcher, AgreesWithANaiveSearchOnRepetitiveText) {
  std::mt19937 random(1);
  const auto letters = [&](size_t count) {
    constexpr const char* kLetters[] = {"a", "a", "é", "è"};
    std::string text;
    while (count-- > 0) text += kLetters[random() % 4];
    return text;
  };
  for (int round = 0; round < 1000 && !HasFailure(); ++round) {
    const Stops stops = {letters(2 + random() % 6), letters(2 + random() % 6)};
    const std::string text = letters(24);
    std::vector<std::string_view> pieces;
    for (size_t at = 0; at < text.size(); at += pieces.back().size()) {
      pieces.push_back(std::string_view(text).substr(at, 1 + random() % 4));
    }
    expect_naive_result(pieces, stops);
  }
}

}  // namespace
}  // namespace ternd
