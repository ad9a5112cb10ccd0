#include <fmt/core.h>
#include <gmock/gmock.h>

#include <boost/json/serialize.hpp>

#include "tests/engine/grammar/compile_schema.h"
#include "tests/support/errors.h"

namespace ternd::test {
namespace {

// The texts are a string's content, which this puts into JSON.
void expect_strings(const boost::json::object& schema, Texts allowed, Texts refused) {
  for (Texts* texts : {&allowed, &refused}) {
    for (std::string& text : *texts) text = serialize(boost::json::string(text));
  }
  expect_language(serialize(schema), allowed, refused);
}

std::string pattern_schema(std::string_view pattern) {
  return serialize(boost::json::object{{"pattern", pattern}});
}

TEST(SchemaPattern, MatchesAnywhereUnlessItIsAnchored) {
  expect_strings({{"pattern", "b+c"}}, {"bc", "a\nbbcé"}, {"", "b c"});
  expect_strings({{"pattern", "^a|b$"}}, {"ax", "xb"}, {"xa", "bx", "b\n"});
  expect_strings({{"pattern", R"(^["\\\t\x01/]\u00e9\ud83d\ude00$)"}},
                 {"\"é😀", "\\é😀", "\té😀", "\x01é😀", "/é😀"}, {"aé😀"});
  expect_language(pattern_schema("^.$"), {R"("é")", R"("\u001f")"},
                  {R"("\u00e9")", R"("\u0009")", "\"\x01\"", "\"\xc0\x80\"", "\"\xed\xa0\x80\""});
}

TEST(SchemaPattern, ACharacterThatDialectsDisagreeOnIsNotWritten) {
  for (const char* pattern : {R"(^\s$)", R"(^\S$)", R"(^[^\s]$)", R"(^(?!\s)[\s\S]$)"}) {
    expect_strings({{"pattern", pattern}}, {}, {"\u00a0"});
  }
  expect_strings({{"pattern", "^.$"}}, {"\u00a0"}, {"\r", "\u2028"});
  expect_strings({{"pattern", R"(^[\s\S]+$)"}}, {"\u00a0\r\u2028"}, {});
}

TEST(SchemaPattern, KnowsUnicodeProperties) {
  expect_strings({{"pattern", R"(^\p{Lu}\p{Letter}+\P{L}\p{Script=Han}$)"}}, {"Éßж1日"},
                 {"éßж1日", "Éßжa日", "Éßж1あ"});
  expect_strings({{"pattern", R"(^[\p{Extended_Pictographic}\p{Emoji_Component}]+$)"}},
                 {"😀👍🏽"}, {"a"});
}

TEST(SchemaPattern, LengthLimitsLeaveNoDeadEnd) {
  const auto constraint =
      compile_schema(R"({"pattern": "^(aaa)*(b|cccc)$", "minLength": 5, "maxLength": 7})");
  expect_texts(*constraint, {R"("aaacccc")", R"("aaaaaab")"}, {R"("aaab")"});
  for (const char* start : {"\"b", "\"c", "\"aaab", "\"aaaaaac", "\"aaaaaaa"}) {
    EXPECT_FALSE(feed_bytes(*constraint->start(), start)) << start;
  }
  expect_strings({{"pattern", "^[a-z]{2,70000}$"}, {"maxLength", 100'000}},
                 {std::string(70'000, 'a')}, {"a", std::string(70'001, 'a')});
}

TEST(SchemaPattern, FiltersListedValuesAndJoinsOtherPatterns) {
  expect_strings({{"pattern", "^a"}, {"enum", {"ab", "ba", "ac"}}}, {"ab", "ac"}, {"ba", "ad"});
  expect_language(R"({"allOf": [{"pattern": "^a"}, {"pattern": "z$"}], "format": "hostname"})",
                  {R"("a.z")"}, {R"("a.y")", R"("b.z")", R"("a_z")"});
  expect_strings({{"pattern", R"(^\d\d:\d\d$)"}, {"format", "time"}}, {"12:30"}, {"12:30:00Z"});
}

TEST(SchemaPattern, MasksAreExact) {
  expect_exact_masks(*compile_schema(R"({"items": {"pattern": "b.e$", "maxLength": 6}})"),
                     R"(["aébne", "b\"e"])");
  expect_exact_masks(*compile_schema(R"({"patternProperties": {"^a": {"const": 1}, "n$": {}}})"),
                     R"({"an":1,"en":2})");
}

TEST(SchemaPattern, WhatItCannotTakeIsRefusedByName) {
  const std::pair<std::string, const char*> cases[] = {
      {"a(?<=a)", "a look-behind at column 2"},
      {"^(?<!a)", "a look-behind"},
      {"a(?=b)", "a look-ahead that does not follow ^"},
      {"^a|(?!b)", "a look-ahead that does not follow ^"},
      {R"((a)\1)", "a back-reference at column 4"},
      {R"((?<x>a)\k<x>)", "a back-reference"},
      {R"(\ba)", "a word boundary"},
      {"a*+", "a possessive quantifier"},
      {"[[:alpha:]]", "a POSIX class"},
      {R"(\p{Nothing})", "the unknown Unicode property 'Nothing'"},
      {"(?m)a", "the flag 'm'"},
      {"(a", "no ')'"},
      {"[b-a]", "out of order"},
      {"*", "nothing to repeat"},
      {std::string(5000, '('), "nested over 200 deep"},
      {"^[ab]*a[ab]{40}$", "too large"},
      {"^((a{1000}){1000}){1000}b", "too large"}};
  for (const auto& entry : cases) {
    EXPECT_THAT([&] { compile_schema(pattern_schema(entry.first)); }, FailsWith(entry.second));
  }
}

TEST(SchemaPattern, ALooseSchemaOutlivesAnyNumberOfHugePatterns) {
  boost::json::object properties = {{"first", {{"pattern", "^a$"}}}};
  for (int i = 0; i < 20; ++i) {
    properties[std::to_string(i)] = {{"pattern", fmt::format("^(x{{9999}}){{9999}}{}", i)}};
  }
  expect_language(serialize(boost::json::object{{"properties", properties}}),
                  {R"({"first":"a","7":"y"})"}, {R"({"7":7})"}, SchemaMode::kLooseAnswer);
}

TEST(SchemaKeywords, ARefusalNamesThePathAndTheKeyword) {
  const std::pair<const char*, const char*> cases[] = {
      {R"({"properties": {"a": {"items": {"$ref": "#/$defs/x"}}},
           "$defs": {"x": {"properties": {"b": {"anyOf": [{"pattern": "(?<=a)b"}]}}}}})",
       "its keyword 'pattern' at 'a[].b' cannot be enforced: it has a look-behind"},
      {R"({"additionalProperties": {"prefixItems": [{}, {"if": {}}]}})", "'if' at '*[1]'"},
      {R"({"properties": {"a": {"uniqueItems": true}}})", "'uniqueItems' at 'a'"},
      {R"({"properties": {"a": {"$ref": "#/x"}}})", "'$ref' at 'a'"},
      {R"({"properties": {"a": {"oneOf": [{}, {}]}}})", "'oneOf' at 'a'"},
      {R"({"required": ["a"], "properties": {"a": {"required": ["b"],
           "properties": {"b": {"pattern": "ab", "maxLength": 1}}}}})",
       "no value satisfies it at 'a.b'"}};
  for (const auto& entry : cases) {
    EXPECT_THAT([&] { compile_schema(entry.first); }, FailsWith(entry.second));
  }
}

TEST(SchemaKeywords, FormatsFollowTheirStandards) {
  expect_strings({{"format", "duration"}}, {"P1Y2M3DT4H5M6S", "PT90S", "P2W", "P1M"},
                 {"P", "PT", "P1S", "P1W2D", "1D", "P1DT"});
  expect_strings({{"format", "hostname"}}, {"a", "xn--4ca.Example", std::string(63, 'a')},
                 {"", "-a", "a-", "a..b", "a_b", std::string(64, 'a')});
  expect_strings({{"format", "ipv6"}},
                 {"::", "::1", "fe80::", "1:2:3:4:5:6:7:8", "1:2:3:4:5:6:7::", "::ffff:1.2.3.4"},
                 {":", "1::2::3", "1:2:3:4:5:6:7", "1:2:3:4::5:6:7:8", "12345::", "::1.2.3"});
  expect_strings({{"format", "uri"}, {"maxLength", 40}},
                 {"https://u@a.example:80/b%20c?d=e#f", "urn:a:b", "file:///a", "http://[::1]/"},
                 {"a.example", "http://a b", "http://a/%zz", "http://a:b", "a:#b#c",
                  "a:" + std::string(39, 'b')});
  expect_strings({{"format", "password"}}, {"anything"}, {});
}

TEST(SchemaKeywords, MultiplesKeepToTheirStepAndRange) {
  const std::array<int, 3> cases[] = {{3, -20, 100}, {20, -130, -19}, {100, 1, 250}, {7, 14, 14}};
  for (const auto& [step, low, high] : cases) {
    const auto constraint = compile_schema(
        fmt::format(R"({{"multipleOf": {}, "minimum": {}, "maximum": {}}})", step, low, high));
    for (int n = -310; n <= 310; ++n) {
      EXPECT_EQ(accepts(*constraint, json_tokenizer(), std::to_string(n)),
                n >= low && n <= high && n % step == 0)
          << n << " by " << step;
    }
  }
  expect_language(R"({"allOf": [{"multipleOf": 4}, {"multipleOf": 6}], "exclusiveMinimum": 0})",
                  {"12", "1200000000012"}, {"0", "6", "8", "012"});
  expect_language(R"({"multipleOf": 86400000})", {"0", "-172800000"}, {"864", "000000", "-0"});
  expect_language(R"({"multipleOf": 2, "enum": [1, 2, 2.5]})", {"2"}, {"1", "2.5"});
  expect_language(R"({"type": "integer", "multipleOf": 0.5})", {"3"}, {"0.5"});
}

TEST(SchemaKeywords, UniqueItemsOfAnEnumComeInAnyOrder) {
  const char* const schema = R"({"items": {"enum": ["a", "b", 1, 1.0, 12]}, "uniqueItems": true,
                                 "minItems": 1, "maxItems": 3})";
  expect_language(schema, {R"(["b", "a"])", R"([12,1,"a"])"},
                  {"[]", R"(["a","b","a"])", "[1,1]", R"(["a","b",1,12])", "[1,]"});
  expect_exact_masks(*compile_schema(schema), R"(["b", 1,12])");
  const auto pair = compile_schema(R"({"items": {"type": "boolean"}, "uniqueItems": true})");
  expect_texts(*pair, {"[]", "[false,true]"}, {});
  EXPECT_FALSE(feed_bytes(*pair->start(), "[false,true,"));
}

TEST(SchemaKeywords, PropertyNamesLimitListedAndOtherKeys) {
  expect_language(R"({"propertyNames": {"$ref": "#/$defs/k"}, "$defs": {"k": {"enum": ["a", "b"]}},
                      "additionalProperties": {"const": 1}})",
                  {"{}", R"({"a":1,"b":1})", R"({"b":1})"},
                  {R"({"c":1})", R"({"a":2})", R"({"a":1,"a":1})"});
  expect_language(R"({"propertyNames": {"pattern": "^x", "maxLength": 2},
                      "properties": {"a": {}, "x": {"const": 0}}, "additionalProperties": true})",
                  {R"({"x":0,"xy":1})"}, {R"({"a":1})", R"({"x":1})", R"({"xyz":1})"});
  expect_language(R"({"propertyNames": {"enum": ["a", "b"]}, "maxProperties": 1})", {R"({"b":1})"},
                  {R"({"a":1,"b":1})", R"({"c":1})"});
  expect_language(R"({"propertyNames": false})", {"{}"}, {R"({"a":1})"});
}

TEST(SchemaKeywords, EveryPatternThatAKeyMatchesApplies) {
  expect_language(R"({"properties": {"ab": {"minimum": 4}},
                      "patternProperties": {"^a": {"minimum": 2}, "b$": {"maximum": 5}},
                      "additionalProperties": {"type": "null"}})",
                  {R"({"ab":4,"a":9,"b":0,"aab":3,"c":null})"},
                  {R"({"ab":6})", R"({"ab":3})", R"({"aab":6})", R"({"aab":1})", R"({"c":3})",
                   R"({"a":null})"});
  expect_language(R"({"patternProperties": {"^a": {}}})", {R"({"a":1})"}, {R"({"b":1})"});
}

TEST(SchemaKeywords, NothingPassesAnEmptyNot) {
  expect_language(R"({"properties": {"a": {"not": {}},
                                     "b": {"anyOf": [{"not": true}, {"const": 1, "not": false}]}}})",
                  {R"({"b":1})"}, {R"({"a":1})", R"({"b":2})"});
}

}  // namespace
}  // namespace ternd::test
