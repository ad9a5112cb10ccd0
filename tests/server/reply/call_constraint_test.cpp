// What a reply may be when the request has tools.

#include "tests/server/reply/constraint_fixture.h"
#include "tests/support/errors.h"

namespace ternd::test {
namespace {

namespace json = boost::json;
using enum Thinking;

TEST_F(ReplyConstraint, RequiredCallsComeAloneOrInParallel) {
  rules.tool_choice = ToolChoice::kRequired;
  EXPECT_TRUE(allows(edit_call + "\n" + now_call));
  EXPECT_FALSE(allows(""));
  EXPECT_FALSE(allows("Sure." + now_call));
  EXPECT_FALSE(allows(tagged_call("now", R"({"a": 1})")));
  rules.parallel_calls = false;
  EXPECT_TRUE(allows(now_call));
  EXPECT_FALSE(allows(now_call + "\n" + now_call));
  rules.required_tool = "edit";
  EXPECT_TRUE(allows(edit_call));
  EXPECT_FALSE(allows(now_call));
}

TEST_F(ReplyConstraint, StrictToolsBindOnlyOnceACallOpens) {
  tools[0] = function_tool("edit", kEditSchema, true);
  EXPECT_TRUE(allows(""));
  EXPECT_TRUE(allows(R"({"name": "Ada"} and <tool> prose)"));
  EXPECT_TRUE(allows("First " + edit_call + "\n" + now_call + " done"));
  EXPECT_FALSE(allows("First " + tagged_call("edit", "{}")));
  EXPECT_FALSE(allows("<tool_call>"));
  EXPECT_FALSE(allows("<function=edit>"));
  EXPECT_FALSE(allows(R"( { "name":"edit", "arguments": {}})"));
  format.calls = bare_json_form();
  EXPECT_TRUE(allows(R"(<|python_tag|>{"name": "now", "parameters": {}})"));
  EXPECT_TRUE(allows(R"({"name": "edit", "parameters": {"path": "", "code": "ab"}})"));
  EXPECT_FALSE(allows(R"({"name": "edit", "parameters": {}})"));
}

TEST_F(ReplyConstraint, OtherSpellingsOfAnUntaggedCallDoNotEscapeAStrictTool) {
  tools[0] = function_tool("edit", kEditSchema, true);
  format.calls = bare_json_form();
  EXPECT_TRUE(allows(R"({"type": "function", "name": "now", "parameters": {}})"));
  EXPECT_TRUE(allows(R"({"type": "fruit", "parameters": {}})"));
  for (const char* call : {R"({"type": "function", "name": "edit", "parameters": {}})",
                           R"({"parameters": {}, "name": "edit"})",
                           R"({"type": "function", "arguments": {}, "name": "edit"})"}) {
    EXPECT_EQ(calls_in(call).size(), 1U) << call;
    EXPECT_FALSE(allows(call)) << call;
  }
}

TEST_F(ReplyConstraint, NothingBetweenTwoCallsLetsTheSecondEscapeAStrictTool) {
  tools[0] = function_tool("edit", kEditSchema, true);
  const std::string untagged = R"({"name": "now", "arguments": {}})";
  const ToolCatalog catalog(tools);
  const auto calls_edit = [&](const std::string& reply) {
    const auto pieces = ReplyParser(format, rules, catalog).push(reply, Rest::kNothing);
    return std::ranges::count(pieces, ReplyPiece{ReplyPiece::Kind::kCall, "edit"}) > 0;
  };
  for (const std::string& first : {std::string(), untagged, now_call}) {
    for (const char* between :
         {"", ",", " ; ", "]", "], ", "\n</tool_call>", "]</tool_call>\n", "x"}) {
      for (const char* opening : {"{", R"({"type": "function" )", R"({"type": )", R"({"type" )"}) {
        const std::string reply = first + between + opening + R"("name": "edit", "arguments": {}})";
        EXPECT_FALSE(allows(reply) && calls_edit(reply)) << reply;
      }
    }
  }
  EXPECT_TRUE(allows(untagged + ", " + untagged + "\n</tool_call> Done."));
  EXPECT_TRUE(allows(untagged + " Done, [really]."));
}

TEST_F(ReplyConstraint, NoStrayEscapesAStrictToolInAnyForm) {
  tools[0] = function_tool("edit", kEditSchema, true);
  const ToolCatalog catalog(tools);
  const std::string now = R"({"name": "now", "arguments": {}, "id": "123456789"})";
  const std::string edit = R"({"name": "edit", "arguments": {}})";
  const std::vector<std::string> firsts = {"",
                                           "x",
                                           "[CALLS][" + now + "]",
                                           "[" + now + "]",
                                           "[CALLS]now[ID]123456789[ARGS]{}",
                                           "<call>now:0<sep>{}</call>",
                                           "<｜calls>\n<｜use name=\"now\">\n</｜use>\n</｜calls>"};
  for (const CallFormPtr& form : all_call_forms()) {
    format = {form};
    for (const std::string& first : firsts) {
      for (const std::string& second :
           {edit, ", " + edit, "]" + edit, "[" + edit + "]", "```json\n" + edit, "<tools>" + edit,
            "<tool_call>" + edit, std::string("{'name': 'edit'}"),
            std::string("[CALLS]edit[ARGS]{}"), std::string("<function=edit></function>"),
            std::string("<｜use name=\"edit\"></｜use>")}) {
        const auto pieces =
            ReplyParser(format, rules, catalog).push(first + second, Rest::kNothing);
        const bool calls_edit =
            std::ranges::count(pieces, ReplyPiece{ReplyPiece::Kind::kCall, "edit"}) > 0;
        EXPECT_FALSE(calls_edit && allows(first + second)) << first + second;
      }
    }
  }
}

TEST_F(ReplyConstraint, AValueEndsAtMarkupThatIsNotAscii) {
  tools = {
      function_tool("f", R"({"properties": {"a": {"type": "string", "maxLength": 4}}})", true)};
  format = {typed_parameter_form()};
  const auto allows_value = [&](const std::string& value) {
    return allows("So: <｜calls>\n<｜use name=\"f\">\n<｜arg name=\"a\" text=\"yes\">" + value +
                  "</｜arg>\n</｜use>\n</｜calls> Done.");
  };
  for (const char* value : {"", "</｜é", "</｝a", "｜｜｜｜"})
    EXPECT_TRUE(allows_value(value)) << value;
  for (const char* value : {"</｜ab", "</｝ab", "</\xef"})
    EXPECT_FALSE(allows_value(value)) << value;
}

TEST_F(ReplyConstraint, ProseAfterACallCannotReopenItsLastParameter) {
  tools = {function_tool("f", R"({"properties": {"a": {"enum": ["x"]}}})", true)};
  format.calls = parameter_form();
  const std::string call =
      "<tool_call>\n<function=f>\n<parameter=a>\nx\n</parameter>\n</function>\n</tool_call>";
  EXPECT_TRUE(allows(call + " Done."));
  EXPECT_FALSE(allows(call + "</parameter>"));
}

TEST_F(ReplyConstraint, AStringParameterCannotPassForAnArrayThatBreaksItsSchema) {
  tools = {function_tool("f", R"({"properties": {"a": {"type": ["string", "array"],
                                  "items": {"type": "integer"}}}})",
                         true)};
  format.calls = parameter_form();
  const auto allows_value = [&](std::string_view value) {
    return allows(fmt::format(
        "<tool_call>\n<function=f>\n<parameter=a>\n{}\n</parameter>\n</function>\n</tool_call>",
        value));
  };
  for (const char* value : {"[1]", "", "a [true]"}) EXPECT_TRUE(allows_value(value)) << value;
  for (const char* value : {"[true]", " [true]"}) EXPECT_FALSE(allows_value(value)) << value;
}

TEST_F(ReplyConstraint, WithToolsAndASchemaTheReplyIsEither) {
  rules.schema = json::object{{"type", "integer"}};
  EXPECT_TRUE(allows("7"));
  EXPECT_TRUE(allows(edit_call));
  EXPECT_FALSE(allows("seven"));
  EXPECT_FALSE(allows(edit_call + "7"));
}

TEST_F(ReplyConstraint, AnAnswerThatStartsAsACallMustBeOne) {
  rules.grammar = {TextGrammar::Syntax::kGbnf, "root ::= . root | \"\""};
  for (const Thinking thinking : {kNever, kMayOpen}) {
    format.thinking = thinking;
    const std::string block = thinking == kNever ? "" : "<think>a</think>\n";
    EXPECT_TRUE(allows(block + edit_call));
    EXPECT_TRUE(allows(block + "<tool> and " + tagged_call("edit", "{}")));
    EXPECT_FALSE(allows(block + tagged_call("edit", "{}")));
    EXPECT_FALSE(allows(block + "\t" + tagged_call("edit", "{}")));
    EXPECT_FALSE(allows(block + edit_call + tagged_call("edit", "{}")));
  }
  const auto constraint = compile();
  const auto cursor = constraint->start();
  for (const char* part : {"", "<think>", "</think>", "<tool_call", ">", "\n{"}) {
    ASSERT_TRUE(feed_bytes(*cursor, part)) << part;
    ASSERT_TRUE(mask_matches_trials(*cursor, tokenizer())) << part;
  }
}

TEST_F(ReplyConstraint, NoAnswerIsReadAsACallThatBreaksItsSchemaInAnyForm) {
  const ToolCatalog catalog(tools);
  const std::string object = R"({"name": "edit", "arguments": {}, "id": "123456789"})";
  for (const bool has_schema : {false, true}) {
    rules = {};
    if (has_schema) rules.schema = json::object();
    if (!has_schema) rules.grammar = {TextGrammar::Syntax::kRegex, "[\\s\\S]*"};
    for (const CallFormPtr& form : all_call_forms()) {
      format = {form};
      for (const std::string& reply :
           {object, "[" + object + "]", "[CALLS][" + object + "]", tagged_call("edit", "{}"),
            std::string(R"({"name": "edit", "parameters": {}})"),
            std::string(R"(<|python_tag|>{"name": "edit", "parameters": {}})"),
            std::string(R"({"name":"edit","parameters":{}})"), std::string("<call>edit:0<sep>{}"),
            std::string("<tool_call><function=edit></function>")}) {
        const auto pieces = ReplyParser(format, rules, catalog).push(reply, Rest::kNothing);
        const bool is_call = pieces.at(0).kind == ReplyPiece::Kind::kCall;
        EXPECT_FALSE(is_call && allows(reply)) << reply;
      }
    }
  }
}

TEST_F(ReplyConstraint, AFormWithQuotesOfItsOwnIsHeldToThem) {
  rules.tool_choice = ToolChoice::kRequired;
  format.calls = odd_quote_form();
  tools = {function_tool("f", R"({"type": "object", "required": ["a"], "properties": {
      "a": {"type": "string"}, "b c": {"enum": ["x\"y", {"k": ["v"]}]},
      "d:e": {"type": "string", "pattern": "^[a-z]+$"},
      "g": {"type": "object", "additionalProperties": {"type": "integer"}}}})",
                         true)};
  const auto call = [](const std::string& arguments) {
    return "<call>f:0<sep>{" + arguments + "}</call>";
  };
  const std::string reply =
      call("a:<q>\"\\n\n<b><q>,b c:{k:[<q>v<q>]},<q>d:e<q>:<q>z<q>,g:{New York:1}");
  EXPECT_TRUE(allows(reply));
  EXPECT_EQ(
      json::parse(calls_in(reply).at(0).second),
      json::parse(R"({"a": "\"\\n\n<b>", "b c": {"k": ["v"]}, "d:e": "z", "g": {"New York": 1}})"));
  EXPECT_TRUE(allows(call("a:<q><q>,b c:<q>x\"y<q>")));
  for (const char* arguments : {R"("a":"x")", R"(a:"x")", "a:1", "a:<q><q>,<q>d:e<q>:<q>1<q>",
                                "a:<q><q>,g:{k:<q><q>}", "a:<q><q>,h:1"}) {
    EXPECT_FALSE(allows(call(arguments))) << arguments;
  }
}

TEST_F(ReplyConstraint, ParameterStringsAreRawAndTheRestIsJson) {
  rules.tool_choice = ToolChoice::kRequired;
  format.calls = parameter_form();
  const auto call = [](std::string_view path, std::string_view more = "") {
    return fmt::format(
        "<tool_call>\n<function=edit>\n<parameter=path>\n{}\n</parameter>\n"
        "<parameter=code>\n07\n</parameter>\n{}</function>\n</tool_call>",
        path, more);
  };
  EXPECT_TRUE(allows(call("\"é\n</\n")));
  EXPECT_TRUE(allows(call("", "<parameter=tags>\n[\"a\"]\n</parameter>\n")));
  EXPECT_FALSE(allows(call("\"é\n</p\n")));
  EXPECT_FALSE(allows(call("a", "<parameter=line>\n10\n</parameter>\n")));

  // A full value can only go on to its closing tag.
  const auto constraint = compile();
  const auto cursor = constraint->start();
  ASSERT_TRUE(feed_bytes(*cursor, "<tool_call>\n<function=edit>\n<parameter=path>\n123456"));
  EXPECT_FALSE(cursor->advance('<'));
  EXPECT_TRUE(feed_bytes(*cursor, "\n<"));
  EXPECT_FALSE(cursor->advance('p'));
}

TEST_F(ReplyConstraint, TagsInsideAJsonParameterAreReadBackAsText) {
  rules.tool_choice = ToolChoice::kRequired;
  format.calls = parameter_form();
  tools = {function_tool("f", R"({"properties": {"a": {"type": "array"}}})")};
  const auto call = [](std::string_view value) {
    return fmt::format(
        "<tool_call>\n<function=f>\n<parameter=a>\n{}\n</parameter>\n</function>\n</tool_call>",
        value);
  };
  const std::string value = R"(["\"</parameter><parameter=b>"])";
  EXPECT_TRUE(allows(call(value)));
  EXPECT_THAT(calls_in(call(value)),
              testing::ElementsAre(testing::Pair("f", R"({"a":)" + value + "}")));
  EXPECT_THAT(calls_in(call(R"(["open)")),
              testing::ElementsAre(testing::Pair("f", R"({"a":"[\"open"})")));
}

TEST_F(ReplyConstraint, TheParserReadsBackEveryRandomCall) {
  rules = {.tool_choice = ToolChoice::kRequired, .reasoning_budget = 3};
  std::mt19937 random(1);
  for (int trial = 0; trial < 90; ++trial) {
    format = {all_call_forms()[trial % all_call_forms().size()],
              std::array{kNever, kMayOpen, kOpen}[trial % 3]};
    const std::string reply = tokenizer().decode(random_reply(*compile(), tokenizer(), random));
    SCOPED_TRACE(reply);
    const auto calls = calls_in(reply);
    EXPECT_FALSE(calls.empty());
    for (const auto& [name, arguments] : calls) {
      const json::object object = json::parse(arguments).as_object();
      EXPECT_EQ(object.empty(), name == "now");
      for (const char* key : {"path", "code", "mode"}) {
        EXPECT_TRUE(!object.contains(key) || object.at(key).is_string());
      }
      EXPECT_TRUE(!object.contains("tags") || object.at("tags").is_array());
    }
  }
}

TEST_F(ReplyConstraint, ACustomToolsInputIsReadBackAsItsGrammarWroteIt) {
  tools = {function_tool("f", R"({"properties": {"input": {"type": "string"}},
                                  "required": ["input"]})")};
  rules.tool_grammars["f"] = {TextGrammar::Syntax::kRegex, R"([ \n"\\1]{3})"};
  EXPECT_TRUE(allows("Prose. " + tagged_call("f", R"({"input": "1\n\""})")));
  EXPECT_FALSE(allows("Prose. " + tagged_call("f", R"({"input": "abc"})")));
  rules.required_tool = "f";
  rules.tool_choice = ToolChoice::kRequired;
  std::mt19937 random(1);
  for (int trial = 0; trial < 60; ++trial) {
    format.calls = trial % 2 == 0 ? tagged_json_form() : parameter_form();
    const std::string reply = tokenizer().decode(random_reply(*compile(), tokenizer(), random));
    const auto calls = calls_in(reply);
    ASSERT_EQ(calls.size(), 1U) << reply;
    EXPECT_THAT(std::string(json::parse(calls[0].second).at("input").as_string()),
                testing::AllOf(testing::SizeIs(3),
                               testing::Each(testing::AnyOf(' ', '\n', '"', '\\', '1'))))
        << reply;
  }
  rules.tool_grammars["f"].definition = "(";
  EXPECT_THAT([&] { compile(); }, FailsWith("the tool 'f' cannot be used, since it has no ')'"));
}

}  // namespace
}  // namespace ternd::test
