#include "engine/base/json.h"

#include <gtest/gtest.h>

namespace ternd {
namespace {

std::string rewritten_json(std::string_view text) {
  const std::optional<boost::json::value> value = try_parse_json(text, 4);
  return value ? json_text(*value) : "refused";
}

// The expected texts are from Python's json.dumps(json.loads(text)).
TEST(Json, NumbersAreSpelledAsPythonSpellsThem) {
  const std::pair<const char*, const char*> cases[] = {{"21.5", "21.5"},
                                                       {"1.03E3", "1030.0"},
                                                       {"0.9210986675838745", "0.9210986675838745"},
                                                       {"-0.0", "-0.0"},
                                                       {"0.0001", "0.0001"},
                                                       {"0.00001", "1e-05"},
                                                       {"1e15", "1000000000000000.0"},
                                                       {"1e16", "1e+16"},
                                                       {"5e-324", "5e-324"},
                                                       {"0.1000000000000000055511151231", "0.1"}};
  for (const auto& [text, expected] : cases) EXPECT_EQ(rewritten_json(text), expected);
}

TEST(Json, NumbersThatNothingCanHoldStayAsTheyWereWritten) {
  const std::string text =
      "[9223372036854775807,-9223372036854775808,18446744073709551615,18446744073709551616,"
      R"(-9223372036854775809,{"id":123456789012345678901234},1e999,"123456789012345678901234"])";
  EXPECT_EQ(rewritten_json(text), text);
  EXPECT_EQ(nearest_double(*try_parse_json("100000000000000000000", 1)), 1e20);
}

TEST(Json, StringsAreEscapedAsPythonEscapesThem) {
  EXPECT_EQ(rewritten_json(R"({"\u0022": "\u0008\u000c\n\u0001\/\\\u00e9"})"),
            R"({"\"":"\b\f\n\u0001/\\é"})");
}

TEST(Json, BrokenOrDeepTextIsRefused) {
  EXPECT_EQ(rewritten_json(" [[[[true, null]]]] "), "[[[[true,null]]]]");
  for (const char* text : {"[[[[[]]]]]", "", "1 2", "[1", "\"\xFF#1\""}) {
    EXPECT_EQ(rewritten_json(text), "refused") << text;
  }
}

}  // namespace
}  // namespace ternd
