#include "server/reply/constraints/constraint_compiler.h"

#include "tests/server/reply/constraint_fixture.h"
#include "tests/support/errors.h"

namespace ternd::test {
namespace {

namespace json = boost::json;
using enum Thinking;

constexpr Token kThinkControl = 400;
constexpr Token kThinkEndControl = 401;
constexpr Token kCallControl = 402;

TEST_F(ReplyConstraint, OrdinaryRequestsHaveNone) {
  format.thinking = kOpen;
  rules.parallel_calls = false;
  EXPECT_EQ(compile(), nullptr);
  tools.push_back(function_tool("strict", "{}", true));
  rules.tool_choice = ToolChoice::kNone;
  EXPECT_EQ(compile(), nullptr);
}

TEST_F(ReplyConstraint, IsCachedForEachTenant) {
  rules.schema = json::object{{"maximum", 1}};
  const auto first = compile("a");
  EXPECT_EQ(compile("a"), first);
  EXPECT_NE(compile("b"), first);
  tools.clear();
  for (int other = 2; other < 200; ++other) {
    rules.schema = json::object{{"const", other}};
    EXPECT_TRUE(allows(std::to_string(other)));
  }
  EXPECT_EQ(first.use_count(), 1);
}

TEST_F(ReplyConstraint, ATenantsUnfinishedRequestsHoldBoundedMemory) {
  rules.schema = json::object{{"description", std::string(size_t{33} << 20, 'x')}};
  std::vector<std::shared_ptr<const Constraint>> held(8);
  for (auto& constraint : held) constraint = compile("greedy");
  rules.schema = json::object{{"const", 1}};
  EXPECT_THAT([&] { compile("greedy"); }, FailsWith("too much memory"));
  EXPECT_NE(compile("modest"), nullptr);
  held.pop_back();
  EXPECT_NE(compile("greedy"), nullptr);
}

TEST_F(ReplyConstraint, ASchemaStartsAfterTheReasoning) {
  rules.schema = json::object{{"type", "integer"}};
  format = {.thinking = kOpen};
  EXPECT_TRUE(allows("any \xff</thin</think>\n\n7"));
  EXPECT_FALSE(allows("7"));
  EXPECT_FALSE(allows("a</think>b</think>7"));
  format.thinking = kMayOpen;
  EXPECT_TRUE(allows("<think>a</think>7"));
  EXPECT_TRUE(allows("7"));
  EXPECT_FALSE(allows("a</think>7"));
}

TEST_F(ReplyConstraint, TagsMayBeControlTokensButNotInsideJson) {
  rules.schema = json::object{{"type", "string"}};
  format.thinking = kMayOpen;
  const auto constraint = compile();
  const auto cursor = constraint->start();
  EXPECT_TRUE(cursor->advance(kThinkControl));
  EXPECT_FALSE(cursor->advance(kCallControl));
  EXPECT_TRUE(cursor->advance(kThinkEndControl));
  EXPECT_TRUE(cursor->advance(kCallControl));
  cursor->rewind(1);
  ASSERT_TRUE(feed_bytes(*cursor, "\""));
  EXPECT_FALSE(cursor->advance(kCallControl));
}

TEST_F(ReplyConstraint, AGrammarsTextReachesTheClientWhole) {
  tools.clear();
  rules.grammar = {TextGrammar::Syntax::kChoice, "", {"\n a \n"}};
  const ToolCatalog catalog;
  for (const Thinking thinking : {kNever, kMayOpen}) {
    format = {.thinking = thinking};
    EXPECT_TRUE(allows("\n a \n"));
    std::string text;
    for (const auto& piece : ReplyParser(format, rules, catalog).push("\n a \n", Rest::kNothing)) {
      text += piece.text;
    }
    EXPECT_EQ(text, "\n a \n");
  }
}

TEST_F(ReplyConstraint, AContinuedMessageStartsOnlyALimitedAnswer) {
  rules.continued = "\n[1";
  rules.tool_choice = ToolChoice::kRequired;
  EXPECT_TRUE(allows(now_call));
  rules.tool_choice = ToolChoice::kAuto;
  rules.schema = json::object{{"maxItems", 2}};
  EXPECT_TRUE(allows("0, 2]"));
  EXPECT_FALSE(allows(", 2, 3]"));
  EXPECT_FALSE(allows(now_call));
  rules.continued = "[1,2";
  EXPECT_FALSE(allows("0, 2]"));
}

TEST_F(ReplyConstraint, MasksAreExactAroundTags) {
  tools[0] = function_tool("edit", kEditSchema, true);
  format = {parameter_form(), kMayOpen};
  const auto constraint = compile();
  const auto cursor = constraint->start();
  for (const char* part :
       {"", "<think>", "a</", "think>", "{\"name\": \"", "no", "\" <tool_call",
        ">\n<function=edit>", "\n<parameter=path>\n", "abc\n", "</",
        "parameter>\n<parameter=code>\n", "ab", "\n</parameter>\n</function>\n", "</tool_call>"}) {
    ASSERT_TRUE(feed_bytes(*cursor, part)) << part;
    ASSERT_TRUE(mask_matches_trials(*cursor, tokenizer())) << part;
  }
}

TEST_F(ReplyConstraint, TheBudgetClosesTheBlockAndFreesTheAnswer) {
  rules.reasoning_budget = 2;
  format.thinking = kMayOpen;
  const auto constraint = compile();
  const auto cursor = constraint->start();
  ASSERT_TRUE(feed_bytes(*cursor, "<think>a"));
  EXPECT_TRUE(cursor->allowed().empty());
  ASSERT_TRUE(feed_bytes(*cursor, "b"));
  EXPECT_FALSE(cursor->advance('c'));
  std::vector<Token> forced;
  while (!cursor->allowed().empty()) {
    const std::vector<Token> tokens = tokens_in(cursor->allowed(), tokenizer());
    ASSERT_EQ(tokens.size(), 1);
    ASSERT_TRUE(cursor->advance(forced.emplace_back(tokens[0])));
  }
  EXPECT_EQ(tokenizer().decode(forced), "\n</think>\n\n");
  EXPECT_THAT(forced, testing::Contains(kThinkEndControl));
  cursor->rewind(static_cast<int>(forced.size()) + 1);
  EXPECT_TRUE(cursor->advance(kThinkEndControl));
  EXPECT_TRUE(feed_bytes(*cursor, "a long answer"));
  EXPECT_TRUE(allows("no block at all"));

  rules.reasoning_budget = 20;
  EXPECT_TRUE(allows("<think>" + edit_call));
}

TEST_F(ReplyConstraint, OnlyALooseToolsSchemaIsNeverRefused) {
  const char* const with_pattern =
      R"({"properties": {"a": {"type": "string", "pattern": "(?<=x)x"}}})";
  rules.tool_choice = ToolChoice::kRequired;
  tools = {function_tool("a", with_pattern), function_tool("b", R"({"$ref": "#"})"),
           function_tool("c", "7")};
  EXPECT_TRUE(allows(tagged_call("a", R"({"a": "y"})")));
  EXPECT_TRUE(allows(tagged_call("b", R"({"any": [1]})")));
  EXPECT_TRUE(allows(tagged_call("c", "{}")));
  format.calls = parameter_form();
  EXPECT_TRUE(allows(
      "<tool_call>\n<function=b>\n<parameter=k>\nv\n</parameter>\n</function>\n</tool_call>"));
  tools.push_back(function_tool("d", with_pattern, true));
  EXPECT_THAT([&] { compile(); },
              FailsWith("tool 'd' is strict, but its keyword 'pattern' at 'a'"));

  rules = {.tool_choice = ToolChoice::kNone, .schema = json::value(false)};
  EXPECT_THAT([&] { compile(); }, FailsWith("cannot be used, since no value satisfies it"));
  rules.strict_schema = true;
  EXPECT_THAT([&] { compile(); }, FailsWith("no value satisfies it"));
}

TEST_F(ReplyConstraint, ARequiredCallMustBePossible) {
  rules = {.tool_choice = ToolChoice::kRequired, .required_tool = "other"};
  EXPECT_THAT([&] { compile(); }, FailsWith("no tool is named 'other'"));
  format.calls = nullptr;
  EXPECT_THAT([&] { compile(); }, FailsWith("not supported"));
  tools.clear();
  EXPECT_THAT([&] { compile(); }, FailsWith("no tools"));
}

}  // namespace
}  // namespace ternd::test
