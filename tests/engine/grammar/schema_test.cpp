#include <fmt/core.h>
#include <gmock/gmock.h>

#include <boost/json/serialize.hpp>

#include "tests/engine/grammar/compile_schema.h"
#include "tests/support/errors.h"

namespace ternd::test {
namespace {

TEST(JsonSchema, AnyValueIsWellFormedJson) {
  expect_language("true",
                  {"null", "-0.5", "1e-7", R"({"a": [1, true, {}], "": "x"})", "[\n  1,\n\t2\n]"},
                  {"", "01", "1.", "+1", "[1,]", "{1: 2}", "nul", "1 ", "[  1]", "[\n\n1]",
                   "[\n" + std::string(41, ' ') + "1]", std::string(20, '1'), "1e100"});
}

TEST(JsonSchema, StringsHoldOnlyValidCharactersAndEscapes) {
  expect_language(R"({"type": "string"})",
                  {R"("")", R"("é日😀")", R"("\"\\\/\b\f\n\r\t")", R"("\u00e9\uD83D\ude00")"},
                  {"\"\n\"", "\"\xc3\"", "\"\xa9\"", "\"\xc0\x80\"", "\"\xed\xa0\x80\"",
                   "\"\xf4\x90\x80\x80\"", R"("\x")", R"("\u12")", R"("\ud83d")", R"("\ude00")"});
}

TEST(JsonSchema, LengthsAreInCodePoints) {
  expect_language(R"({"type": "string", "minLength": 2, "maxLength": 3})",
                  {R"("ab")", R"("é日😀")", R"("\ud83d\ude00\n\u0041")"},
                  {R"("😀")", R"("\ud83d\ude00")", R"("abcd")", R"("abc\n")"});
}

TEST(JsonSchema, CountsAreNotUnrolled) {
  const auto memory = [](int count) {
    const boost::json::value schema{{"maxItems", count}, {"items", {{"maxLength", count}}}};
    grammar::Grammar grammar;
    grammar::SchemaPolicy policy(SchemaMode::kStrict);
    grammar::SchemaCompiler compiler(schema, policy, grammar);
    compiler.finish(compiler.value({&schema}));
    return grammar.memory();
  };
  EXPECT_EQ(memory(65'536), memory(2));
  const std::string longest = '"' + std::string(65'536, 'a');
  expect_language(R"({"maxLength": 65536})", {longest + '"'}, {longest + "a\""});
}

TEST(JsonSchema, IntegersKeepToTheirRange) {
  const std::pair<int, int> ranges[] = {{0, 0}, {-7, 12}, {19, 101}, {-120, -99}, {100, 109}};
  for (const auto& [low, high] : ranges) {
    const auto constraint = compile_schema(
        fmt::format(R"({{"type": "integer", "minimum": {}, "maximum": {}}})", low, high));
    for (int n = -130; n <= 130; ++n) {
      EXPECT_EQ(accepts(*constraint, json_tokenizer(), std::to_string(n)), n >= low && n <= high)
          << n << " from " << low << " to " << high;
    }
  }
  expect_language(R"({"type": "integer", "exclusiveMinimum": 1.5, "exclusiveMaximum": 4})",
                  {"2", "3"}, {"1", "4", "2.0", "02"});
  expect_language(R"({"type": "integer", "minimum": 3, "exclusiveMinimum": true})", {"4"}, {"3"});
  expect_language(
      R"({"type": "integer", "minimum": -9223372036854775808, "maximum": 18446744073709551615})",
      {"-9223372036854775808", "18446744073709551615"},
      {"-9223372036854775809", "18446744073709551616"});
}

TEST(JsonSchema, FractionsKeepToTheirRange) {
  expect_language(R"({"type": "number", "minimum": -0.25, "maximum": 10.5})",
                  {"-0.25", "-0.2", "0", "9.99", "10", "10.50"},
                  {"-0.251", "-1", "10.501", "11", "1e9", "100"});
  expect_language(R"({"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 1})",
                  {"0.001", "0.99"}, {"0", "0.0", "1", "0.99999999999999999"});
  expect_language(R"({"type": "number", "minimum": 0.125, "maximum": 1.7976931348623157e308})",
                  {"0.13", "12345"}, {"0.12", "0"});
}

TEST(JsonSchema, ObjectsFollowTheirPropertiesInOrder) {
  expect_language(
      R"({"properties": {"a": {"type": "null"}, "b\"": {"const": 1}, "c": {}, "d": false},
          "required": ["b\""]})",
      {R"({"b\"":1})", R"({"a": null, "b\"": 1, "c": []})"},
      {"{}", R"({"a":null})", R"({"b\"":1,"a":null})", R"({"b\"":1,"d":1})", R"({"b\"":1,"e":1})",
       R"({"b\"":1,})", "1"});
}

TEST(JsonSchema, ExtraPropertiesCannotPoseAsListedOnes) {
  expect_language(R"({"properties": {"id": {"type": "string"}}, "maxProperties": 3,
                      "additionalProperties": {"type": "integer"}})",
                  {"{}", R"({"id":"x","i":1,"idx":2})", R"({"":1})"},
                  {R"({"id":1})", R"({"a":1,"id":2})", R"({"\u0069d":1})", R"({"a":"x"})",
                   R"({"id":"x","a":1,"b":2,"c":3})"});
}

TEST(JsonSchema, ArraysKeepTheirCountsAndPositions) {
  expect_language(R"({"items": {"type": "null"}, "minItems": 2, "maxItems": 3})",
                  {"[null,null]", "[null, null, null]"}, {"[]", "[null]", "[null,null,null,null]"});
  expect_language(R"({"type": "array", "maxItems": 0})", {"[]"}, {"[1]"});
  expect_language(R"({"prefixItems": [{"const": 1}, {"const": 2}], "items": false, "minItems": 1})",
                  {"[1]", "[1,2]"}, {"[]", "[2]", "[1,2,3]"});
  expect_language(R"({"prefixItems": [{}, {}, {}], "maxItems": 2})", {"[1,2]"}, {"[1,2,3]"});
  expect_language(R"({"items": [{"const": 1}], "additionalItems": {"const": 2}})", {"[1,2,2]"},
                  {"[1,1]"});
}

TEST(JsonSchema, ListedValuesObeyTheOtherKeywords) {
  expect_language(R"({"enum": ["a", "é\n", 1, 12, 0.5, null, [1, {"k": true}]]})",
                  {R"("a")", R"("é\n")", "1", "12", "0.5", "null", R"([1,{"k":true}])"},
                  {R"("b")", "2", "true"});
  expect_language(R"({"type": "string", "maxLength": 1, "enum": ["é", "ab", 1]})", {R"("é")"},
                  {R"("ab")", "1"});
  expect_language(R"({"enum": [1, 2], "const": 2})", {"2"}, {"1"});
  expect_language(R"({"enum": [1e999, [-1e999]]})", {"1e999", "[-1e999]"}, {"inf", "[-inf]"});
}

TEST(JsonSchema, CombinationsApplyWithTheirSiblings) {
  expect_language(R"({"type": "integer", "anyOf": [{"maximum": 1}, {"minimum": 9}]})", {"1", "9"},
                  {"5", "0.5"});
  expect_language(R"({"allOf": [{"properties": {"a": {"minimum": 2}}, "required": ["a"]},
                                {"properties": {"a": {"maximum": 3}, "b": {}}}]})",
                  {R"({"a":2})", R"({"a":3,"b":1})"}, {R"({"a":1})", R"({"a":4})", "{}"});
  expect_language(R"({"allOf": [{"properties": {"a": {}}, "additionalProperties": false},
                                {"properties": {"b": {}}}]})",
                  {R"({"a":1})"}, {R"({"b":1})"});
  expect_language(R"({"type": ["string", "null"], "maxLength": 1})", {"null", R"("a")"}, {"1"});
  expect_language(R"({"type": "boolean", "nullable": true})", {"null", "true"}, {"1"});
  expect_language(R"({"oneOf": [{"type": "string"},
                        {"properties": {"k": {"const": 1}}, "required": ["k"], "type": "object"},
                        {"properties": {"k": {"const": 2}}, "required": ["k"], "type": "object"}]})",
                  {R"("a")", R"({"k":1})", R"({"k":2})"}, {R"({"k":3})"});
}

TEST(JsonSchema, ReferencesMayBeRecursive) {
  expect_language(R"({"$ref": "#/$defs/a%20b~1c", "$defs": {"a b/c": {"type": "object",
                        "properties": {"next": {"anyOf": [{"$ref": "#"}, {"type": "null"}]}},
                        "required": ["next"]}}})",
                  {R"({"next":null})", R"({"next":{"next":{"next":null}}})"}, {R"({"next":{}})"});
  expect_language(R"({"type": "array", "items": {"$ref": "#"}})",
                  {std::string(3000, '[') + std::string(3000, ']')}, {"[[]", "[1]"});
}

TEST(JsonSchema, FormatsAreEnforced) {
  expect_language(R"({"format": "date"})",
                  {R"("2024-02-29")", R"("2000-02-29")", R"("1999-12-31")"},
                  {R"("2023-02-29")", R"("1900-02-29")", R"("2024-04-31")", R"("2024-13-01")"});
  expect_language(R"({"format": "date-time"})", {R"("2024-01-02T23:59:59.25+05:30")"},
                  {R"("2024-01-02T24:00:00Z")", R"("2024-01-02T10:00:00")"});
  expect_language(R"({"format": "uuid"})", {R"("123e4567-e89b-12d3-a456-426614174000")"},
                  {R"("123e4567-e89b-12d3-a456-42661417400")"});
  expect_language(R"({"format": "ipv4"})", {R"("10.0.0.255")"}, {R"("10.0.0.256")", R"("1.2.3")"});
  expect_language(R"({"format": "email"})", {R"("a.b@my-site.example")"},
                  {R"("a@b")", R"("a.@b.c")"});
}

TEST(JsonSchema, AKeywordThatCannotBeEnforcedIsNamedOrLoosened) {
  const std::array<std::string, 3> cases[] = {
      {"pattern", R"({"type": "string", "pattern": "(?<=a)a"})", R"("b")"},
      {"format", R"({"format": "uuid", "maxLength": 3})", R"("b")"},
      {"multipleOf", R"({"type": "number", "multipleOf": 0.3})", "4"},
      {"multipleOf", R"({"type": "integer", "multipleOf": 65537})", "4"},
      {"uniqueItems", R"({"items": {"type": "integer"}, "uniqueItems": true})", "[1,1]"},
      {"not", R"({"items": {"not": {"type": "null"}}})", "[null]"},
      {"minProperties", R"({"type": "object", "minProperties": 2})", "{}"},
      {"patternProperties", R"({"type": "object", "patternProperties": {"(a)\\1": {}},
                                "additionalProperties": false})",
       R"({"a":1})"},
      {"oneOf", R"({"oneOf": [{"type": "integer"}, {"type": "number"}]})", "1"},
      {"$ref", R"({"$ref": "other.json"})", "1"},
      {"$ref", R"({"anyOf": [{"$ref": "#"}, {"type": "null"}]})", "null"},
      {"type", R"({"type": "str"})", "1"},
      {"required", R"({"type": "object", "required": true})", "{}"},
      {"maxLength", R"({"type": "string", "maxLength": "1"})", R"("ab")"}};
  for (const auto& entry : cases) {
    EXPECT_THAT([&] { compile_schema(entry[1]); }, FailsWith("'" + entry[0] + "'")) << entry[1];
    expect_language(entry[1], {entry[2]}, {"x"}, SchemaMode::kLoose);
  }
  expect_language(R"({"type": "integer", "pattern": "a", "format": "int32", "x-note": 1})", {"1"},
                  {});
}

TEST(JsonSchema, WhatCannotBeFinishedIsNeverBegun) {
  for (const char* schema : {"false", R"({"enum": []})", R"({"minLength": 2, "maxLength": 1})",
                             R"({"type": "integer", "minimum": 0.2, "maximum": 0.8})",
                             R"({"minItems": 1, "items": false})",
                             R"({"properties": {"a": {"$ref": "#"}}, "required": ["a"]})"}) {
    EXPECT_THAT([&] { compile_schema(schema); }, FailsWith("no value")) << schema;
  }
  const auto constraint = compile_schema(R"({"properties": {"a": {"enum": []}}})");
  EXPECT_FALSE(feed_bytes(*constraint->start(), "{\""));
}

// Definition i is `body` with each @ a reference to the next.
std::string chain_of_definitions(int count, const std::string& body) {
  std::string schema = R"({"$ref": "#/$defs/0", "$defs": {)";
  for (int i = 0; i < count; ++i) {
    schema += fmt::format(R"("{}": )", i);
    for (const char byte : body) {
      schema += byte == '@' ? fmt::format(R"({{"$ref": "#/$defs/{}"}})", i + 1) : std::string{byte};
    }
    schema += ",";
  }
  return schema + fmt::format(R"("{}": {{"type": "null"}}}}}})", count);
}

TEST(JsonSchema, WhatIsSkippedCountsTowardsTheBoundToo) {
  const boost::json::object schema{{"required", boost::json::array(2000, 0)},
                                   {"anyOf", boost::json::array(1000, true)}};
  EXPECT_THAT([&] { compile_schema(serialize(schema), SchemaMode::kLoose); },
              FailsWith("too large"));
}

TEST(JsonSchema, CompilingIsBounded) {
  const auto compiling = [](int count, const char* body) {
    return [=] { compile_schema(chain_of_definitions(count, body), SchemaMode::kLoose); };
  };
  EXPECT_THAT(compiling(25, R"({"anyOf": [@, @]})"), FailsWith("alternatives"));
  EXPECT_THAT(compiling(25, R"({"allOf": [@, @]})"), FailsWith("too large"));
  EXPECT_THAT(compiling(100, R"({"allOf": [@]})"), FailsWith("too deeply"));
  EXPECT_NO_THROW(compiling(1000, R"({"properties": {"a": @, "b": @}})")());
}

TEST(JsonSchema, ALooseAnswerNeedsItsTypesAndReferences) {
  for (const char* schema : {R"({"$ref": "#/nowhere"})", R"({"type": "str"})"}) {
    EXPECT_THAT([&] { compile_schema(schema, SchemaMode::kLooseAnswer); },
                FailsWith("cannot be enforced"));
  }
  expect_language(R"({"type": "string", "pattern": "(?<=a)a"})", {R"("b")"}, {"1"},
                  SchemaMode::kLooseAnswer);
}

// Each @ is the number.
std::string numbered(std::string_view form, int number) {
  std::string text;
  for (const char byte : form) text += byte == '@' ? std::to_string(number) : std::string{byte};
  return text;
}

std::string one_of(std::string_view branch, int count, const std::string& last) {
  std::string list;
  for (int i = 0; i < count - 1; ++i) list += numbered(branch, i) + ",";
  return R"({"oneOf": [)" + list + last + "]}";
}

TEST(JsonSchema, AOneOfMayHaveAsManyBranchesAsTheLimitSays) {
  const std::pair<const char*, const char*> unions[] = {
      {R"({"type": "object", "required": ["kind", "n"], "additionalProperties": false,
           "properties": {"kind": {"const": "k@"}, "n": {"type": "integer"}, "s": {"type": "string"}}})",
       R"({"kind": "k@", "n": 1})"},
      {R"({"type": "object", "required": ["id", "kind"],
           "properties": {"id": {"type": "integer", "title": "@"}, "kind": {"enum": [@]}}})",
       R"({"id": 7, "kind": @})"},
      {R"({"type": "object", "required": ["k@"], "additionalProperties": false,
           "properties": {"k@": {"type": "null"}}})",
       R"({ "k@": null})"},
      {R"({"const": "k@", "title": "a title"})", R"("k@")"}};
  for (const auto& [branch, reply] : unions) {
    const auto constraint = compile_schema(one_of(branch, 1024, numbered(branch, 1023)));
    for (const int number : {0, 600, 1023, 1024}) {
      const std::string text = numbered(reply, number);
      EXPECT_EQ(accepts(*constraint, json_tokenizer(), text), number < 1024) << text;
    }
    const std::string with_twin = one_of(branch, 50, numbered(branch, 7));
    EXPECT_THAT([&] { compile_schema(with_twin); }, FailsWith("'oneOf'")) << branch;
  }
}

TEST(JsonSchema, BranchesThatMayOverlapAreRefusedWhateverTheirTags) {
  for (const char* branches :
       {R"({"const": 1}, {"const": 1.0})", R"({"const": 0}, {"const": -0.0})",
        R"({"properties": {"a": {"const": 1}}}, {"properties": {"a": {"const": 2}}})",
        R"({"properties": {"a": {"const": 1}}, "required": ["a"]},
           {"properties": {"a": {"anyOf": [{"const": 2}, {"type": "integer"}]}}})",
        R"({"required": ["a"], "additionalProperties": true},
           {"properties": {"b": true}, "required": ["b"]})"}) {
    EXPECT_THAT([&] { compile_schema(fmt::format(R"({{"oneOf": [{}]}})", branches)); },
                FailsWith("'oneOf'"))
        << branches;
  }
}

}  // namespace
}  // namespace ternd::test
