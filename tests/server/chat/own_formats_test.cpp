// The replies of gpt-oss and Gemma 4. The expected prompts and replies follow OpenAI's guide to
// Harmony and the two models' templates.

#include <gmock/gmock.h>

#include <boost/json/parse.hpp>
#include <cstdlib>
#include <filesystem>
#include <optional>

#include "server/chat/chat_template.h"
#include "server/reply/constraints/constraint_compiler.h"
#include "server/reply/text/answer_stops.h"
#include "server/reply/text/text_decoder.h"
#include "tests/server/chat/parsed_reply.h"
#include "tests/support/constraint_walk.h"
#include "tests/support/files.h"

namespace ternd {
namespace {

namespace json = boost::json;
using testing::EndsWith;
using testing::HasSubstr;

class OwnFormat : public testing::Test {
 protected:
  explicit OwnFormat(const std::vector<std::string>& tags)
      : tokenizer(test::jumbled_tokenizer(tags)) {}

  // The reply must read alike whole and byte by byte.
  void expect_reply(std::string_view reply, std::string_view expected) const {
    std::vector<std::string_view> bytes;
    for (size_t i = 0; i < reply.size(); ++i) bytes.push_back(reply.substr(i, 1));
    EXPECT_EQ(parsed_reply(format, tools, {reply}, rules), json::parse(expected)) << reply;
    EXPECT_EQ(parsed_reply(format, tools, bytes, rules), json::parse(expected)) << reply;
  }

  std::shared_ptr<const Constraint> compile() const {
    return ConstraintCompiler(tokenizer, {format}).compile(rules, format, tools, "");
  }

  bool allows(std::string_view reply) const {
    const auto constraint = compile();
    const auto cursor = constraint->start();
    const auto advance = [&](Token token) { return cursor->advance(token); };
    return std::ranges::all_of(tokenizer.encode(reply), advance) && advance(*tokenizer.eos());
  }

  void expect_random_replies_to_be_calls() {
    rules = {.tool_choice = ToolChoice::kRequired, .reasoning_budget = 4};
    const auto constraint = compile();
    std::mt19937 random(1);
    for (int trial = 0; trial < 20; ++trial) {
      TextDecoder decoder(tokenizer, reply_markup(format));
      std::string reply;
      for (const Token token : test::random_reply(*constraint, tokenizer, random)) {
        reply += decoder.push(token);
      }
      const json::value call = parsed_reply(format, tools, {reply}, rules).back();
      ASSERT_EQ(call.at(0), "weather") << reply;
      EXPECT_TRUE(call.at(1).at("city").is_string() && call.at(1).at("days").is_int64()) << reply;
    }
  }

  static std::optional<std::string> public_template(const char* name) {
    const char* folder = std::getenv("TERND_TEST_TEMPLATES");
    if (folder == nullptr) return std::nullopt;
    return test::read_file(std::filesystem::path(folder) / name);
  }

  Conversation after_a_call() const {
    const ToolCall call{"call00001", "weather", {{"city", "Oslo"}}};
    return {.messages = {{Role::kUser, "Rain?"},
                         {Role::kAssistant, "I will look.", "Use the tool.", {call}},
                         {.role = Role::kTool, .content = "dry", .tool_call_id = call.id}},
            .tools = tools};
  }

  const Tokenizer tokenizer;
  ReplyFormat format;
  ReplyRules rules;
  json::array tools = json::parse(R"([{"type": "function", "function": {"name": "weather",
      "strict": true, "parameters": {"type": "object", "required": ["city", "days"], "properties": {
        "city": {"type": "string", "maxLength": 6},
        "days": {"type": "integer", "enum": [1, 2], "default": 1}}}}}])")
                          .as_array();
};

class Harmony : public OwnFormat {
 protected:
  Harmony()
      : OwnFormat({"<|start|>", "<|channel|>", "<|constrain|>", "<|message|>", "<|end|>",
                   "<|return|>", "<|call|>"}),
        chat(
            "{% for t in tools %}{{ t.function.name }}{% endfor %}{% for m in messages %}"
            "<|start|>{{ m.role }}{{ '<|channel|>final' if m.role == 'assistant' }}<|message|>"
            "{{ m.content }}<|end|>{% endfor %}{{ '<|start|>assistant' if add_generation_prompt }}",
            tokenizer) {
    format = chat.render({.messages = {{Role::kUser, "Rain?"}}, .tools = tools}).format;
  }

  const ChatTemplate chat;
  const std::string thought = "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant";
  const std::string answer = "<|channel|>final<|message|>";
  const std::string arguments = R"(<|message|>{"city":"Oslo","days":2})";
};

TEST_F(Harmony, ChannelsAreReasoningTextAndCalls) {
  expect_reply(thought + answer + "a <b> <|end|> c",
               R"([["reasoning", "Hm."], ["text", "a <b> <|end|> c"]])");
  expect_reply(answer + "Yes.<|end|>", R"([["text", "Yes."]])");
  expect_reply(thought + thought + "<|channel|>commentary<|message|>A<|end|><|start|>assistant" +
                   answer + "B",
               R"([["reasoning", "Hm.\n\nHm."], ["text", "A\n\nB"]])");
  for (const char* header : {"<|channel|>commentary to=functions.weather <|constrain|>json",
                             " to=functions.weather<|channel|>commentary json",
                             "<|channel|>analysis to=functions.weather code",
                             "<|channel|>commentary to=functions.weather"}) {
    const std::string reply = thought + header + arguments;
    expect_reply(reply, R"([["reasoning", "Hm."], ["weather", {"city": "Oslo", "days": 2}]])");
    EXPECT_TRUE(allows(reply)) << reply;
    EXPECT_FALSE(allows(thought + header + "<|message|>{}")) << header;
  }
}

TEST_F(Harmony, NothingOfABrokenReplyIsLost) {
  expect_reply("top", R"([["text", "top"]])");
  expect_reply("<|channel|>final Yes.", R"([["text", "Yes."]])");
  expect_reply("<|channel|>commentary to=assistant<|channel|>analysis<|message|>Hm.",
               R"([["reasoning", "Hm."]])");
  expect_reply("<|channel|>analysis to=python code<|message|>print(1)",
               R"x([["reasoning", "print(1)"]])x");
  expect_reply("<|channel|>commentary to=functions.weather<|message|>", R"([["weather", {}]])");
}

TEST_F(Harmony, AConstrainedAnswerIsTheFinalMessage) {
  rules.schema = json::object{{"type", "string"}};
  const std::string text = R"("<|end|><|start|>assistant to=functions.weather<|message|>{}")";
  expect_reply(answer + text, json_text(json::value(json::array(1, json::array{"text", text}))));
  EXPECT_TRUE(allows(thought + answer + "\"a\""));
  EXPECT_TRUE(allows("<|channel|>final <|constrain|>json<|message|>\"a\""));
  EXPECT_FALSE(allows(thought + answer + "a"));
  EXPECT_FALSE(allows("\"a\""));
  expect_random_replies_to_be_calls();
}

TEST_F(Harmony, StopStringsAndTheBudgetKnowTheHeaders) {
  const std::vector<std::string> stops = {"a", "."};
  AnswerStops searcher(stops, format);
  EXPECT_EQ(searcher.push(thought + answer + "Yes. No"), thought + answer + "Yes");
  tools.clear();
  format.calls = nullptr;
  rules.reasoning_budget = 0;
  EXPECT_TRUE(allows("<|channel|>analysis<|message|><|end|><|start|>assistant" + answer + "Yes."));
  EXPECT_FALSE(allows(thought + answer + "Yes."));
}

TEST_F(Harmony, APromptMayEndInsideAMessageOrSkipTheReasoning) {
  const ChatMessage question{Role::kUser, "Rain?"};
  ChatPrompt prompt = chat.render({.messages = {question, {Role::kAssistant, "It"}}});
  EXPECT_THAT(prompt.text, EndsWith(answer + "It"));
  format = prompt.format;
  expect_reply("to=be", R"([["text", "to=be"]])");
  prompt = chat.render({.messages = {question, {Role::kAssistant, "", "So"}}});
  EXPECT_THAT(prompt.text, EndsWith("assistant<|channel|>analysis<|message|>So"));
  format = prompt.format;
  expect_reply(" no.<|end|><|start|>assistant" + answer + "No.",
               R"([["reasoning", " no."], ["text", "No."]])");
  EXPECT_THAT(chat.render({.messages = {question}, .thinks = false}).text,
              EndsWith("<|channel|>analysis<|message|><|end|><|start|>assistant"));
}

TEST_F(Harmony, ItsOwnTemplateGetsEffortsAndPastReasoning) {
  const auto source = public_template("openai-gpt-oss-120b.jinja");
  if (!source) GTEST_SKIP() << "TERND_TEST_TEMPLATES does not name its folder";
  const ChatTemplate own(*source, tokenizer);
  Conversation conversation = after_a_call();
  conversation.effort = ReasoningEffort::kMax;
  const ChatPrompt prompt = own.render(conversation);
  EXPECT_THAT(prompt.text, HasSubstr("Reasoning: high\n"));
  EXPECT_THAT(prompt.text, HasSubstr("type weather = (_: {\n"));
  EXPECT_THAT(
      prompt.text,
      EndsWith(
          "<|start|>assistant<|channel|>analysis<|message|>Use the tool.\n\nI will look.<|end|>"
          "<|start|>assistant to=functions.weather<|channel|>commentary json<|message|>"
          "{\"city\": \"Oslo\"}<|call|><|start|>functions.weather to=assistant"
          "<|channel|>commentary<|message|>\"dry\"<|end|><|start|>assistant"));
  conversation.messages.erase(conversation.messages.begin() + 1);
  EXPECT_THAT(own.render(conversation).text, HasSubstr("<|start|>user<|message|>dry<|end|>"));
}

class Gemma4Format : public OwnFormat {
 protected:
  Gemma4Format()
      : OwnFormat({"<|turn>", "<turn|>", "<|channel>", "<channel|>", "<|tool_call>", "<tool_call|>",
                   "<|tool_response>", "<tool_response|>", "<|\"|>"}) {}

  void SetUp() override {
    const auto source = public_template("google-gemma-4-31B-it.jinja");
    if (!source) GTEST_SKIP() << "TERND_TEST_TEMPLATES does not name its template's folder";
    chat.emplace(*source, tokenizer);
    format =
        chat->render({.messages = {{Role::kUser, "Rain?"}}, .tools = tools, .thinks = true}).format;
  }

  std::optional<ChatTemplate> chat;
};

TEST_F(Gemma4Format, CallsAreWrittenAndReadInItsOwnSyntax) {
  const std::string reply =
      "<|channel>thought\nHm.\n<channel|><|tool_call>call:weather{city:<|\"|>O\"\\<|\"|>,days:2}<"
      "tool_call|>";
  expect_reply(reply, R"([["reasoning", "Hm."], ["weather", {"city": "O\"\\", "days": 2}]])");
  EXPECT_TRUE(allows(reply));
  EXPECT_FALSE(allows(R"(<|tool_call>call:weather{"city":"Oslo","days":2}<tool_call|>)"));
  expect_random_replies_to_be_calls();
}

TEST_F(Gemma4Format, StrayChannelsAreNotText) {
  tools.clear();
  format = chat->render({.messages = {{Role::kUser, "Rain?"}}}).format;
  expect_reply("a <b><channel|>", R"([["text", "a <b>"]])");
  expect_reply("No.<|channel>thought\n<channel|>", R"([["text", "No."]])");
  expect_reply("<|channel>thought\nHm.<channel|>No.", R"([["reasoning", "Hm."], ["text", "No."]])");
}

TEST_F(Gemma4Format, TextBesideACallDoesNotEndTheModelsTurn) {
  EXPECT_THAT(chat->render(after_a_call()).text,
              EndsWith("<|turn>model\n<|channel>thought\nUse the tool.\n\nI will look.\n<channel|>"
                       "<|tool_call>call:weather{city:<|\"|>Oslo<|\"|>}<tool_call|>"
                       "<|tool_response>response:weather{value:<|\"|>dry<|\"|>}<tool_response|>"));
}

}  // namespace
}  // namespace ternd
