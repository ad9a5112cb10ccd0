#include "server/reply/tool_calls/reply_parser.h"

#include <gtest/gtest.h>

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <random>

#include "tests/support/call_forms.h"

namespace ternd {
namespace {

constexpr char kParserTools[] = R"([
  {"function": {"name": "now"}},
  {"function": {"name": "edit", "parameters": {
    "$defs": {"count": {"type": "integer"}, "loop": {"$ref": "#/$defs/loop"},
              "zip code": {"type": "string"},
              "row": {"properties": {"line": {"type": "integer"}, "zip": {"type": "string"}}}},
    "properties": {
      "path": {"type": "string"}, "text": {"type": "string"}, "line": {"$ref": "#/$defs/count"},
      "zip": {"$ref": "#/$defs/zip%20code"},
      "all": {"type": "boolean"}, "list": {"type": "array"}, "mode": {"enum": ["1", "true"]},
      "pain": {"type": ["string", "null"], "enum": ["None", "Mild", null]},
      "ache": {"anyOf": [{"enum": ["None", "True"]}, {"type": ["null", "boolean"]}]},
      "size": {"anyOf": [{"type": "string"}, {"type": "integer", "maximum": 9}, {"const": 20}]},
      "rows": {"anyOf": [{"type": "array", "items": {"$ref": "#/$defs/row"}}, {"type": "null"}]},
      "open": {"anyOf": [{"$ref": "#/$defs/row"}, {"type": "object"}]},
      "note": {"anyOf": [{"type": "string"}, {"type": "null"}]}, "any": {"$ref": "#/$defs/loop"}}}}}
])";

const ReplyFormat kQwenForm{parameter_form(), Thinking::kNever};
const ReplyFormat kThinkingQwenForm{parameter_form(), Thinking::kOpen};
const ReplyFormat kHermesForm{tagged_json_form(), Thinking::kMayOpen};
const ReplyFormat kLlamaForm{test::bare_json_form(), Thinking::kNever};

std::string parameter(const std::string& key, const std::string& value) {
  return "<parameter=" + key + ">\n" + value + "\n</parameter>\n";
}

std::string edit_call(const std::string& parameters) {
  return "<tool_call>\n<function=edit>\n" + parameters + "</function>\n</tool_call>";
}

class ReplyParserTest : public testing::Test {
 protected:
  // Reasoning in (), text in [] and a call as name{...}. A ! for each failure follows them, and ...
  // if the reply stops inside a call.
  std::string outline(const ReplyFormat& format, const std::vector<std::string>& parts,
                      Rest end) const {
    ReplyParser parser(format, rules_, tools_);
    std::vector<ReplyPiece> joined;
    for (size_t i = 0; i <= parts.size(); ++i) {
      for (ReplyPiece& piece : i < parts.size() ? parser.push(parts[i]) : parser.push({}, end)) {
        if (joined.empty() || joined.back().kind != piece.kind) joined.push_back({piece.kind});
        joined.back().text += piece.text;
      }
    }
    std::string text;
    for (const ReplyPiece& piece : joined) {
      if (piece.kind == ReplyPiece::Kind::kReasoning) {
        text += "(" + piece.text + ")";
      } else {
        text += piece.kind == ReplyPiece::Kind::kText ? "[" + piece.text + "]" : piece.text;
      }
    }
    return text + std::string(parser.failures(), '!') + (parser.is_inside_call() ? "..." : "");
  }

  // Also checks that the result is the same byte by byte, and cut in two at every byte.
  std::string parse(const ReplyFormat& format, const std::string& reply,
                    Rest end = Rest::kNothing) const {
    std::string whole = outline(format, {reply}, end);
    std::vector<std::string> bytes;
    for (size_t i = 0; i < reply.size(); ++i) {
      bytes.push_back(reply.substr(i, 1));
      EXPECT_EQ(outline(format, {reply.substr(0, i), reply.substr(i)}, end), whole)
          << "cut at " << i << " of " << reply;
    }
    EXPECT_EQ(outline(format, bytes, end), whole) << reply;
    return whole;
  }

  // What has been passed on while more may come.
  std::string so_far(const ReplyFormat& format, const std::string& start) const {
    return outline(format, {start}, Rest::kToCome);
  }

  ToolCatalog tools_{boost::json::parse(kParserTools).as_array()};
  ReplyRules rules_;
};

TEST_F(ReplyParserTest, WithNothingToLookForAllIsTextAtOnce) {
  const std::string reply = " <think>a</think> " + edit_call("") + " <tool_\n";
  EXPECT_EQ(so_far({}, reply), "[" + reply + "]");
}

TEST_F(ReplyParserTest, ReasoningComesOnlyAtTheStart) {
  EXPECT_EQ(parse(kThinkingQwenForm, " a\n\nb\n</think>\n\nc </think> "), "( a\n\nb)[c </think> ]");
  EXPECT_EQ(parse(kHermesForm, "<think>\na\n</think>\n\nb"), "(a)[b]");
  EXPECT_EQ(parse(kHermesForm, "<think>\n\n</think>\n\nb"), "[b]");
  EXPECT_EQ(parse(kHermesForm, " b <think>a</think>"), "[ b <think>a</think>]");
  EXPECT_EQ(parse(kThinkingQwenForm, "a </thi", Rest::kCutOff), "(a </thi)");
}

TEST_F(ReplyParserTest, ATurnThinksSpeaksAndCalls) {
  EXPECT_EQ(
      parse(kThinkingQwenForm, "Hm.\n</think>\n\nOn it.\n\n" + edit_call(parameter("path", "a.c")) +
                                   "\n<tool_call>\n<function=now>\n</function>\n</tool_call>\n"),
      R"((Hm.)[On it.]edit{"path":"a.c"}now{})");
}

TEST_F(ReplyParserTest, AValueLosesOneNewlineAtEachEnd) {
  EXPECT_EQ(parse(kQwenForm,
                  edit_call(parameter("text", "\n\t a <b> & \"\\\r\n ") + parameter("path", ""))),
            R"(edit{"text":"\n\t a <b> & \"\\\r\n ","path":""})");
  EXPECT_EQ(parse(kQwenForm, edit_call("<parameter=path>a</parameter>")), R"(edit{"path":"a"})");
}

TEST_F(ReplyParserTest, TypesComeFromTheSchemaAlone) {
  const std::vector<std::array<std::string, 3>> cases = {
      {"path", "007", R"("007")"},
      {"path", "true", R"("true")"},
      {"mode", "1", R"("1")"},
      {"line", " 7 ", "7"},
      {"zip", "90210", R"("90210")"},
      {"line", "seven", R"("seven")"},
      {"all", "True", "true"},
      {"all", "false", "false"},
      {"list", "[1, {}]", "[1, {}]"},
      {"line", "\"7\"", "7"},
      {"all", "FALSE", "false"},
      {"list", "['a', {'b': None}]", R"(["a", {"b": null}])"},
      {"note", "none", R"("none")"},
      {"rows", R"([{"line": "7"}])", R"([{"line": 7}])"},
      {"list", "[1,", R"("[1,")"},
      {"note", "null", "null"},
      {"note", "7", R"("7")"},
      {"any", "7", "7"},
      {"pain", "None", R"("None")"},
      {"pain", "null", "null"},
      {"ache", "None", R"("None")"},
      {"ache", "True", R"("True")"},
      {"ache", "False", "false"},
      {"note", "None", "null"},
      {"size", "9", "9"},
      {"size", "10", R"("10")"},
      {"size", "20", "20"},
      {"line", "123456789012345678901234", "123456789012345678901234"},
      {"unlisted", "7", R"("7")"}};
  for (const auto& [key, value, expected] : cases) {
    EXPECT_EQ(parse(kQwenForm, edit_call(parameter(key, value))),
              "edit{\"" + key + "\":" + expected + "}");
  }
}

TEST_F(ReplyParserTest, AValueMayHoldClosingTags) {
  const std::string example = edit_call(parameter("a", "1") + parameter("b", "2"));
  for (const std::string& value :
       {std::string("a\n</parameter>\nb"), std::string("</parameter>"),
        std::string("</function>\n</tool_call>"),
        std::string("\n</parameter>\n</function>\n</tool_call>\n"), example + "\nor\n" + example}) {
    const std::string call = edit_call(parameter("text", value) + parameter("line", "1"));
    const std::string expected =
        "edit" + boost::json::serialize(boost::json::object{{"text", value}, {"line", 1}});
    EXPECT_EQ(parse(kQwenForm, call + "\n" + call), expected + expected);
  }
}

TEST_F(ReplyParserTest, IrregularCallsOfDeclaredToolsAreAccepted) {
  const std::string path = parameter("path", "a");
  EXPECT_EQ(parse(kThinkingQwenForm, "Hm.\n" + edit_call(path) + "\n</think>\n\nDone."),
            R"((Hm.)edit{"path":"a"}[Done.])");
  EXPECT_EQ(parse(kQwenForm, "So:\n<function=edit>\n" + path + "</function>\n</tool_call>"),
            R"([So:]edit{"path":"a"})");
  EXPECT_EQ(parse(kQwenForm, "So:" + edit_call(path) + " done."),
            R"([So:]edit{"path":"a"}[ done.])");
  EXPECT_EQ(parse(kQwenForm, edit_call("<parameter=path>\na\n")), R"(edit{"path":"a"})");
  EXPECT_EQ(parse(kQwenForm, "<function=edit>\n" + path), R"(edit{"path":"a"})");
}

TEST_F(ReplyParserTest, OtherMarkupPassesThroughUntouched) {
  for (const std::string reply :
       {"<read_file>\n<path>a.c</path>\n</read_file>\n\n", "<function=other>\n</function>",
        "Write <function=edit> after <tool_call>, or <tool", R"({"name": "Ann", "arguments": {}})",
        R"({"name": "now", "age": 3})", R"(Like {"name": "now", "arguments": {}})"}) {
    for (const ReplyFormat& format : {kQwenForm, kHermesForm, kLlamaForm}) {
      EXPECT_EQ(parse(format, reply), "[" + reply + "]");
    }
  }
}

TEST_F(ReplyParserTest, ACallThatCannotBeReadStaysTextAndIsCounted) {
  for (const std::string reply : {"<tool_call>\n<function=other>\n</function>\n</tool_call>",
                                  R"(<tool_call>{"name": "other", "arguments": {}}</tool_call>)",
                                  R"(<tool_call>{"name" "now"}</tool_call>)"}) {
    EXPECT_EQ(parse(kHermesForm, reply), "[" + reply + "]!");
  }
}

TEST_F(ReplyParserTest, AToolThatWasNotOfferedIsCalledOnlyInTheModelsOwnForm) {
  tools_ = ToolCatalog(boost::json::parse(kParserTools).as_array(), /*takes_others=*/true);
  EXPECT_EQ(parse(kQwenForm, "<tool_call>\n<function=rm>\n" + parameter("k", "7") + "</function>"),
            R"(rm{"k":"7"})");
  EXPECT_EQ(parse(kHermesForm, R"(<tool_call>{"name": "rm", "arguments": {"k": 7}}</tool_call>)"),
            R"(rm{"k": 7})");
  EXPECT_EQ(parse(kHermesForm, R"(<tool_call>{"arguments": {"k": 2.5}, "name": "rm"})"),
            R"(rm{"k":2.5})");
  EXPECT_EQ(parse(kLlamaForm, R"({"name": "rm", "parameters": {}})"), "rm{}");
  for (const std::string text :
       {R"({"name": "Ann", "arguments": {}})", R"({"name": "Ann"})",
        R"({"name": "Ann Lee", "parameters": {}})", R"({"parameters": {}, "name": "Ann"})",
        "<function=rm>\n</function>"}) {
    for (const ReplyFormat& format : {kQwenForm, kHermesForm, kLlamaForm}) {
      EXPECT_EQ(parse(format, text), "[" + text + "]");
    }
  }
}

TEST_F(ReplyParserTest, TaggedJsonComesInManyShapes) {
  for (const std::string reply : {
           "<tool_call>\n{\"name\": \"edit\", \"arguments\": {\"line\":1}}\n</tool_call>",
           R"(<tool_call>{"arguments": {"line": 1}, "name": "edit"}</tool_call>)",
           R"(<tool_call>{"name": "edit", "arguments": "{\"line\": 1}"}</tool_call>)",
           R"(<tool_call>{"name": "edit", "arguments": {"line":1}, "id": "}"}</tool_call>)",
           R"(<tool_call>{"name": "edit", "arguments": {"line":1</tool_call>)",
           R"(<tool_call>[{"name": "edit", "arguments": {"line":1}}]</tool_call>)",
           R"( {"name": "edit", "arguments": {"line":1}} </tool_call>)",
       }) {
    EXPECT_EQ(parse(kHermesForm, reply), R"(edit{"line":1})") << reply;
  }
  EXPECT_EQ(parse(kHermesForm, R"(<tool_call>[{"name": "now"}, {"name": "now"}]</tool_call>)"),
            "now{}now{}");
}

TEST_F(ReplyParserTest, TheUsualWrappersAreTakenOff) {
  const std::string call = R"({"name": "edit", "arguments": {"line":1}})";
  for (const std::string& reply : std::vector<std::string>{
           "```json\n" + call + "\n```", "```\n[" + call + "]\n```", "[" + call + "]",
           "<tools>\n" + call + "\n</tools>", "<function-call> " + call,
           "```xml\n<function_call>" + call + "</function_call>\n```",
           "<tools>\n```json\n" + call + "\n```\n</tools>",
           "<tool_call>\n```json\n" + call + "\n```\n</tool_call>",
           "<tool_call>\n<tool_call>\n" + call + "\n</tool_call>",
           R"({"type": "function", "function": )" + call + "}",
           "{'name': 'edit', 'arguments': {'line': 1}}",
           R"(<tool_call>{"name": "edit", "line": 1}</tool_call>)",
           R"(<tool_call>{"tool": "edit", "args": {"line": 1}}</tool_call>)",
           R"(<tool_call><function=edit>{"line":1}</function></tool_call>)",
           R"(<function="edit"><parameter name="line">1</parameter></function>)"}) {
    EXPECT_EQ(parse(kHermesForm, reply), R"(edit{"line":1})") << reply;
  }
  EXPECT_EQ(parse(kHermesForm, "So: <function>" + call + "</function>"), R"([So:]edit{"line":1})");
  for (const std::string& text : std::vector<std::string>{
           "For example:\n```json\n" + call + "\n```", "```json\n{\"name\": \"Ann\"}\n```",
           "[1, 2]", R"([{"name": "now"}, {"name": "edit"}])",
           R"({"name": "edit", "text": "It edits."})",
           R"({"function": {"name": "now", "description": "", "parameters": {}}})"}) {
    EXPECT_EQ(parse(kHermesForm, text), "[" + text + "]");
  }
}

TEST_F(ReplyParserTest, AStrayThatIsQuotedOrDescribedStaysText) {
  const std::string call = R"({"name": "edit", "arguments": {"line":1}})";
  const std::string definition = R"({"name": "edit", "parameters": {"properties": {}}})";
  for (const std::string& text : std::vector<std::string>{
           "Like so:\n```xml\n<function_call>" + call + "</function_call>\n```",
           R"(It is `<function name="edit"><parameter name="line">1</parameter></function>`.)",
           "```json\n" + definition + "\n```",
           R"(I have <tools>{"type": "function", "function": )" + definition + "}</tools>",
           "```json\n{\"name\": \"job\", \"parameters\": {\"cpus\": 2}}\n```",
           R"([{"name": "job", "parameters": {}}])"}) {
    for (const ReplyFormat& format : {kQwenForm, kHermesForm, kLlamaForm}) {
      tools_ = ToolCatalog(boost::json::parse(kParserTools).as_array(), /*takes_others=*/true);
      EXPECT_EQ(parse(format, text), "[" + text + "]");
    }
  }
  EXPECT_EQ(parse(kThinkingQwenForm, "Not <tools>" + call + " `</think><tools>" + call),
            "(Not <tools>" + call + R"( `)edit{"line":1})");
  EXPECT_EQ(parse(kHermesForm, "[" + call + "]\n```c\n```"), "edit{\"line\":1}[```c\n```]");
  EXPECT_EQ(parse(kLlamaForm, "```\n{\"name\": \"edit\", \"parameters\": {\"line\": 1}}\n```"),
            R"(edit{"line":1})");
}

TEST_F(ReplyParserTest, AValueMayBeXmlWithParametersOfItsOwn) {
  for (const std::string value : {"<a>\n  <parameter name=\"x\">1</parameter>\n  <parameter "
                                  "name=\"path\">2</parameter>\n</a>",
                                  "<a>\n<parameter name=\"x\" value=\"1\"/>\n</a>"}) {
    const std::string call = edit_call(parameter("text", value));
    const std::string expected =
        "edit" + boost::json::serialize(boost::json::object{{"text", value}});
    EXPECT_EQ(parse(kQwenForm, call + "\n" + call), expected + expected);
  }
  const std::string stray = "<parameter name=\"line\">1</parameter>";
  for (const std::string& first :
       {parameter("path", "a"), std::string("<parameter name=\"path\">a</parameter>")}) {
    EXPECT_EQ(parse(kQwenForm, edit_call(first + stray)), R"(edit{"path":"a","line":1})");
  }
}

TEST_F(ReplyParserTest, AJsonValueIsRespeltOnlyIfItsTypeIsRuledOut) {
  const std::vector<std::array<std::string, 3>> cases = {
      {"line", R"("7")", "7"},
      {"line", R"("7.5")", R"("7.5")"},
      {"line", R"("x")", R"("x")"},
      {"all", R"("True")", "true"},
      {"list", R"("[1, \"}\"]")", R"([1, "}"])"},
      {"zip", "90210", R"("90210")"},
      {"text", R"({"a": [1, 2]})", R"("{\"a\": [1, 2]}")"},
      {"text", "null", "null"},
      {"text", R"(["a", "b"])", R"(["a", "b"])"},
      {"rows", R"([{"zip": 1, "x": ["2"]}, {"line": "3"}])",
       R"([{"zip": "1", "x": ["2"]}, {"line": 3}])"},
      {"open", R"({"line": "7"})", R"({"line": "7"})"},
      {"size", R"("7")", R"("7")"},
      {"unlisted", R"("7")", R"("7")"}};
  for (const auto& [key, value, expected] : cases) {
    const std::string start = "{\"" + key + "\": ";
    const std::string end = R"(, "path": "a"})";
    EXPECT_EQ(
        parse(kHermesForm, R"(<tool_call>{"name": "edit", "arguments": )" + start + value + end),
        "edit" + start + expected + end);
  }
}

TEST_F(ReplyParserTest, AParameterMayLackItsClosingTagOrItsValue) {
  const std::string unclosed = edit_call("<parameter=path>\na\n" + parameter("line", "1"));
  EXPECT_EQ(parse(kQwenForm, unclosed + unclosed),
            R"(edit{"path":"a","line":1}edit{"path":"a","line":1})");
  EXPECT_EQ(parse(kQwenForm, edit_call(parameter("path", "a\n" + parameter("line", "1") + "b"))),
            R"(edit{"path":"a\n<parameter=line>\n1\n</parameter>\nb"})");
  EXPECT_EQ(parse(kQwenForm, edit_call(parameter("line", "") + parameter("path", ""))),
            R"(edit{"path":""})");
}

TEST_F(ReplyParserTest, LearntFormsAllowForSmallDifferences) {
  const std::string now = R"({"name": "now", "arguments": {}})";
  EXPECT_EQ(parse({test::json_list_form()},
                  "So[CALLS] [" + now + R"(,{"arguments": {}, "name": "now"} ] [x])"),
            "[So]now{}now{}[ [x]]");
  EXPECT_EQ(parse({test::name_first_form()}, "[CALLS]now[ARGS]{}[CALLS] now[ID]1[ARGS] {}"),
            "now{}now{}");
  EXPECT_EQ(parse({test::odd_quote_form()}, R"(<call>edit:0<sep>{text:<q>"\<<q>}</call>)"),
            R"(edit{"text":"\"\\<"})");
  EXPECT_EQ(parse({test::typed_parameter_form()},
                  "<｜use name=\"edit\"><｜arg name=\"size\" text=\"yes\">7</｜arg>"
                  "<｜arg name=\"other\" text=\"no\">7</｜arg></｜use></｜calls>"),
            R"(edit{"size":"7","other":7})");
}

TEST_F(ReplyParserTest, JsonStringsAreKeptOrMended) {
  const std::string start = R"(<tool_call>{"name": "edit", "arguments": )";
  EXPECT_EQ(parse(kHermesForm, start + R"({"text": " }\"</tool_call>\\"}}</tool_call>)"),
            R"(edit{"text": " }\"</tool_call>\\"})");
  EXPECT_EQ(parse(kHermesForm, start + "{\"text\": \"a\n\\d\"}}"), R"(edit{"text": "a\n\\d"})");
  EXPECT_EQ(parse(kHermesForm, start + "{text: it's}}"), R"(edit{"text": it's}!)");
  EXPECT_EQ(parse(kHermesForm, start + R"({'text': 'a\'"\x41', list: [True, None, "a",], }})"),
            R"(edit{"text": "a'\"\u0041", "list": [true, null, "a"]})");
}

TEST_F(ReplyParserTest, BrokenJsonIsNotCutShortToMakeItValid) {
  const std::string start = R"(<tool_call>{"name": "edit", "arguments": )";
  EXPECT_EQ(parse(kHermesForm, start + R"({"text": "say "`a`" now"}})"),
            R"(edit{"text": "say "`a`" now"}!)");
  EXPECT_EQ(parse(kHermesForm, start + R"({"line": 1,)"), R"(edit{"line": 1,}!)");
  EXPECT_EQ(parse(kHermesForm, start + R"({"line": 1,</tool_call>)"), R"(edit{"line": 1})");
  EXPECT_EQ(parse(kHermesForm, "```\n{\"name\": \"edit\", \"arguments\": {\"line\": 1```"),
            R"(edit{"line": 1})");
}

TEST_F(ReplyParserTest, LlamaCallsWithABareObject) {
  for (const std::string start : {"{", "<|python_tag|>{", R"({"type": "function", )"}) {
    EXPECT_EQ(parse(kLlamaForm, start + R"("name": "edit", "parameters": {"line": 1}})"),
              R"(edit{"line": 1})");
  }
}

TEST_F(ReplyParserTest, StringsStreamAsTheyAreMade) {
  const std::string start = "<tool_call>\n<function=edit>\n<parameter=";
  const std::string line(100, 'x');
  EXPECT_EQ(so_far(kQwenForm, start + "text>\nint a;\n<b"), R"(edit{"text":"int a;\n<b...)");
  EXPECT_EQ(so_far(kQwenForm, start + "note>\n" + line), R"(edit{"note":")" + line + "...");
  EXPECT_EQ(so_far(kHermesForm, R"(<tool_call>{"name": "edit", "arguments": {"text": "int)"),
            R"(edit{"text": "int...)");
  EXPECT_EQ(so_far(kLlamaForm, R"({"answer": 4)"), R"([{"answer": 4])");
}

TEST_F(ReplyParserTest, ACallThatIsCutOffIsNeverClosed) {
  const std::string call = edit_call(parameter("path", "a") + parameter("line", "12"));
  const std::string whole = R"(edit{"path":"a","line":12})";
  for (size_t length = std::string_view("<tool_call>").size(); length <= call.size(); ++length) {
    std::string result = outline(kQwenForm, {call.substr(0, length)}, Rest::kCutOff);
    if (length >= call.find("\n</tool_call>")) {
      EXPECT_EQ(result, whole);
    } else if (!result.empty()) {
      ASSERT_TRUE(result.ends_with("...")) << result;
      result.resize(result.size() - 3);
      EXPECT_TRUE(whole.starts_with(result) && result != whole) << result;
    }
  }
  EXPECT_EQ(parse(kQwenForm, "<function=edit>\n<parameter=path>\na"), R"(edit{"path":"a!...)");
}

TEST_F(ReplyParserTest, ASecondCallEndsAReplyThatMayHaveOne) {
  rules_.parallel_calls = false;
  EXPECT_EQ(parse(kQwenForm, edit_call("") + "\n" + edit_call("") + " More."), "edit{}");
}

TEST_F(ReplyParserTest, AnAnswerToASchemaIsNotSearchedForCalls) {
  rules_.schema = boost::json::object{};
  for (const std::string answer :
       {R"({"name": "now", "arguments": {}})", R"(["<function=now></function>"])"}) {
    EXPECT_EQ(parse(kHermesForm, answer), "[" + answer + "]");
  }
  EXPECT_EQ(parse(kQwenForm, edit_call("")), "edit{}");
}

TEST_F(ReplyParserTest, AnyReplyGivesTheSameResultSplitAtEveryByte) {
  const std::vector<std::string> fragments = {
      "<think>",
      "</think>",
      "<tool_call>",
      "</tool_call>",
      "<function=edit>",
      "<function=x>",
      "</function>",
      "<parameter=text>",
      "<parameter=note>",
      "<parameter=list>",
      "\n</parameter>",
      "<|python_tag|>",
      "[CALLS]",
      "edit[ARGS]{",
      "<call>edit:0<sep>{",
      "<q>",
      "'",
      ":",
      "```",
      "<tools>",
      "<｜use name=\"edit\"><｜arg name=\"text\" text=\"yes\">",
      "</｜arg>",
      "</｜use>",
      "\n<parameter=line>",
      "\n",
      "\n",
      " ",
      std::string(70, ' '),
      "<",
      "</",
      "a",
      "é",
      "True",
      "7",
      "{",
      "}",
      "[",
      "]",
      ",",
      "\"",
      "\\",
      R"({"name": "edit")",
      R"(, "arguments": {)",
      R"({"name": "now", "parameters": {}})",
      "<function=edit>\n<parameter=text>\n",
      "\n</parameter>\n</function>"};
  std::mt19937 random(1);
  for (int round = 0; round < 300 && !HasFailure(); ++round) {
    std::string reply;
    for (int i = 0; i < 12; ++i) reply += fragments[random() % fragments.size()];
    rules_.parallel_calls = random() % 4 != 0;
    rules_.schema.reset();
    if (random() % 8 == 0) rules_.schema = true;
    const ReplyFormat format{test::all_call_forms()[round % test::all_call_forms().size()],
                             static_cast<Thinking>(random() % 3)};
    parse(format, reply, random() % 2 ? Rest::kNothing : Rest::kCutOff);
  }
}

// Quadratic work on any of these would not end within the tests' time limit.
TEST_F(ReplyParserTest, LongUndecidedInputIsNotReadAgainAndAgain) {
  const std::string start = "<function=edit>\n<parameter=";
  for (const std::string& opening : {std::string(), std::string("<tool_call>{\""),
                                     start + "list>\n", start + "text>\n</parameter></function>"}) {
    std::vector<std::string> parts(50'000, opening.empty() ? "\n\n\n\n" : "<a> ");
    parts.front() = opening;
    EXPECT_LT(outline(kQwenForm, parts, Rest::kToCome).size(), 20);
  }
}

}  // namespace
}  // namespace ternd
