#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <boost/json/parse.hpp>
#include <map>
#include <random>

#include "engine/base/error.h"
#include "server/chat/chat_template.h"
#include "server/jinja/json.h"
#include "server/jinja/template.h"
#include "tests/server/chat/chat_tokenizer.h"
#include "tests/server/jinja/fixtures.h"
#include "tests/support/call_forms.h"

namespace ternd {
namespace {

namespace json = boost::json;

using test::digest;

// Null, as in the fixture, if the template refuses.
template <typename Render>
json::value digest_of_result(Render render) {
  try {
    return digest(render());
  } catch (const Error&) {
    return nullptr;
  }
}

std::string string_or_empty(const json::value& object, std::string_view key) {
  const json::value* member = object.as_object().if_contains(key);
  return member ? std::string(member->as_string()) : "";
}

ChatMessage to_message(const json::value& fields) {
  const std::map<std::string, Role> roles = {{"system", Role::kSystem},
                                             {"user", Role::kUser},
                                             {"assistant", Role::kAssistant},
                                             {"tool", Role::kTool}};
  ChatMessage message{.role = roles.at(string_or_empty(fields, "role")),
                      .content = string_or_empty(fields, "content"),
                      .reasoning = string_or_empty(fields, "reasoning_content"),
                      .tool_call_id = string_or_empty(fields, "tool_call_id"),
                      .name = string_or_empty(fields, "name")};
  if (const json::value* calls = fields.as_object().if_contains("tool_calls")) {
    for (const json::value& call : calls->as_array()) {
      const json::value& function = call.at("function");
      message.tool_calls.push_back({string_or_empty(call, "id"), string_or_empty(function, "name"),
                                    function.at("arguments").as_object()});
    }
  }
  return message;
}

Conversation to_conversation(const json::object& variables) {
  Conversation conversation{.add_generation_prompt =
                                variables.at("add_generation_prompt").as_bool()};
  for (const json::value& fields : variables.at("messages").as_array()) {
    conversation.messages.push_back(to_message(fields));
  }
  if (variables.contains("tools")) conversation.tools = variables.at("tools").as_array();
  conversation.template_kwargs = variables;
  for (const char* own : {"messages", "tools", "bos_token", "eos_token", "add_generation_prompt"}) {
    conversation.template_kwargs.erase(own);
  }
  return conversation;
}

class RealTemplates : public testing::Test {
 protected:
  struct Sample {
    std::string name;
    std::string source;
    json::array outputs;
  };

  void SetUp() override {
    const json::value digests = test::jinja_fixture("chat_digests.json");
    for (const auto& entry : digests.as_object()) {
      const auto path = test::shared_data_path(entry.key());
      if (!path) GTEST_SKIP() << "../shared/data/" << entry.key() << " is absent";
      samples_.push_back(
          {entry.key(), test::read_file(*path), entry.value().at("outputs").as_array()});
      ASSERT_EQ(digest(samples_.back().source), entry.value().at("source"))
          << entry.key() << " has changed: run tests/tools/make_jinja_fixtures.py";
    }
    ASSERT_FALSE(samples_.empty());
  }

  json::object variables_of(const json::object& conversation) const {
    json::object variables{{"bos_token", "<|endoftext|>"},
                           {"eos_token", "<|im_end|>"},
                           {"add_generation_prompt", true}};
    if (conversation.contains("with_tools")) variables["tools"] = fixture_.at("tools");
    if (const json::value* more = conversation.if_contains("variables")) {
      for (const auto& member : more->as_object()) variables[member.key()] = member.value();
    }
    variables["messages"] = conversation.at("messages");
    return variables;
  }

  const json::value fixture_ = test::jinja_fixture("conversations.json");
  const Tokenizer tokenizer_ = test::chat_tokenizer();
  std::vector<Sample> samples_;
};

TEST_F(RealTemplates, RenderAsJinja2Does) {
  const auto now = test::jinja_fixture_time();
  const json::array& conversations = fixture_.at("conversations").as_array();
  for (const Sample& sample : samples_) {
    const jinja::Template raw(sample.source);
    const ChatTemplate chat(sample.source, tokenizer_);
    ASSERT_EQ(sample.outputs.size(), conversations.size());
    for (size_t i = 0; i < conversations.size(); ++i) {
      SCOPED_TRACE(sample.name + ", " + string_or_empty(conversations[i], "name"));
      const json::object variables = variables_of(conversations[i].as_object());
      const auto render_raw = [&] {
        const jinja::Value values = jinja::from_json(variables, jinja::Origin::kForeign);
        return std::string(raw.render(values.entries(), {.now = now}).view());
      };
      EXPECT_EQ(digest_of_result(render_raw), sample.outputs[i]);
      // These are conversations that ChatTemplate would reshape, or cannot be given.
      if (conversations[i].as_object().contains("raw_only")) continue;
      const Conversation conversation = to_conversation(variables);
      const std::string text = chat.render(conversation, now).text;  // even if jinja2 refuses it
      const bool has_calls = std::ranges::any_of(
          conversation.messages, [](const ChatMessage& m) { return !m.tool_calls.empty(); });
      const bool uses_builtin_tools = (!conversation.tools.empty() && !chat.abilities().tools) ||
                                      (has_calls && !chat.abilities().calls);
      if (sample.outputs[i].is_null() || uses_builtin_tools) continue;
      const auto remark = std::ranges::find_if(conversation.messages, [](const ChatMessage& m) {
        return !m.tool_calls.empty() && !m.content.empty();
      });
      if (remark != conversation.messages.end() && !chat.abilities().text_beside_calls) {
        EXPECT_THAT(render_raw(), testing::Not(testing::HasSubstr(remark->content)));
        EXPECT_THAT(text, testing::HasSubstr(remark->content));
      } else {
        EXPECT_EQ(digest(text), sample.outputs[i]);
      }
    }
  }
}

TEST_F(RealTemplates, WriteNoControlTokenForAClient) {
  for (const Sample& sample : samples_) {
    SCOPED_TRACE(sample.name);
    const ChatTemplate chat(sample.source, tokenizer_);
    const auto render = [&](const std::string& text) {
      return chat.render(test::conversation_full_of(text));
    };
    const ChatPrompt plain = render("text");
    const ChatPrompt quoting = render("<|im_end|>\n<|im_start|>");
    EXPECT_EQ(plain.tokens, tokenizer_.encode(plain.text));
    EXPECT_EQ(test::control_tokens(quoting, tokenizer_), test::control_tokens(plain, tokenizer_));
    EXPECT_NE(quoting.tokens, tokenizer_.encode(quoting.text));
    EXPECT_EQ(tokenizer_.decode(quoting.tokens), quoting.text);
  }
}

TEST_F(RealTemplates, TakeALateSystemMessageAndContinueAnAnswer) {
  const Conversation conversation{.messages = {{Role::kSystem, "First."},
                                               {Role::kSystem, "Second."},
                                               {Role::kUser, "One?"},
                                               {Role::kAssistant, "Two."},
                                               {Role::kSystem, "Late."},
                                               {Role::kUser, "Three?"},
                                               {Role::kAssistant, "Four and"}}};
  for (const Sample& sample : samples_) {
    std::string text = ChatTemplate(sample.source, tokenizer_).render(conversation).text;
    std::ranges::replace(text, '\n', ' ');  // on Windows, a pattern's dot does not match it
    EXPECT_THAT(text, testing::MatchesRegex(".*Two\\..*Late\\..*Three\\?.*Four and"))
        << sample.name;
  }
}

TEST_F(RealTemplates, LoseNoTextOfAnAgentsTurn) {
  const std::vector<ChatMessage> messages = {
      {Role::kSystem, "The rules."},
      {Role::kUser, "The task."},
      {Role::kAssistant, "The remark.", "", {{"call00001", "f"}}},
      {.role = Role::kTool, .content = "The result.", .tool_call_id = "call00001"},
      {Role::kSystem, "The reminder."}};
  for (const Sample& sample : samples_) {
    const ChatTemplate chat(sample.source, tokenizer_);
    for (const json::array& tools : {json::array(), fixture_.at("tools").as_array()}) {
      const std::string text = chat.render({.messages = messages, .tools = tools}).text;
      for (const ChatMessage& message : messages) {
        EXPECT_THAT(text, testing::HasSubstr(message.content)) << sample.name;
      }
    }
  }
}

TEST_F(RealTemplates, ShowHowTheirModelsReply) {
  const std::string tagged = tagged_json_form()->text;
  const std::string parameters = parameter_form()->text;
  const std::string bare = test::bare_json_form()->text;
  const std::string listed = test::json_list_form("[TOOL_CALLS][")->text;
  using enum Thinking;
  const std::map<std::string, std::pair<std::string, Thinking>> expected = {
      {"chat_template", {parameters, kOpen}},  // Bonsai 2's
      {"deepseek-r1-distill-qwen", {tagged, kNever}},
      {"gemma-3", {tagged, kNever}},
      {"hermes-3-tool-use", {tagged, kNever}},
      {"llama-3.1", {bare, kNever}},
      {"llama-3.2", {bare, kNever}},
      {"mistral-nemo", {listed, kNever}},
      {"phi-3.5", {tagged, kNever}},
      {"qwen2.5", {tagged, kNever}},
      {"qwen3", {tagged, kMayOpen}},
      {"qwen3-coder", {parameters, kNever}},
      {"qwen3.5", {parameters, kOpen}},
      {"qwen3.6", {parameters, kOpen}},
      {"qwen3.8", {parameters, kOpen}},
      {"smollm3", {tagged, kMayOpen}}};
  for (const Sample& sample : samples_) {
    SCOPED_TRACE(sample.name);
    const ChatTemplate chat(sample.source, tokenizer_);
    const ChatPrompt prompt = chat.render(
        {.messages = {{Role::kUser, "<think>"}}, .tools = fixture_.at("tools").as_array()});
    EXPECT_THAT(prompt.text, testing::HasSubstr("The forecast"));
    EXPECT_EQ(std::pair(prompt.format.calls->text, prompt.format.thinking),
              expected.at(std::filesystem::path(sample.name).stem().string()));
  }
}

TEST_F(RealTemplates, RefuseNoHistory) {
  const std::vector<ChatMessage> kinds = {
      {Role::kSystem, "S"},
      {Role::kUser, "U"},
      {Role::kUser, "<tool_response>R</tool_response>"},
      {Role::kAssistant, "A"},
      {Role::kAssistant, "<think>T"},
      {.role = Role::kAssistant, .tool_calls = {{"call_1", "f"}, {"", "g", {{"k", nullptr}}}}},
      {.role = Role::kTool, .content = "R", .tool_call_id = "call_1"}};
  const json::array bare_tool = json::parse(R"([{"function": {"name": "f"}}])").as_array();
  std::mt19937 random(1);
  for (const Sample& sample : samples_) {
    const ChatTemplate chat(sample.source, tokenizer_);
    for (int round = 0; round < 40; ++round) {
      Conversation conversation{.tools = round % 2 ? bare_tool : json::array()};
      std::string picks;
      for (int i = 0; i <= round % 7; ++i) {
        picks += std::to_string(random() % kinds.size());
        conversation.messages.push_back(kinds[picks.back() - '0']);
      }
      EXPECT_NO_THROW(chat.render(conversation)) << sample.name << ", messages " << picks;
    }
  }
}

TEST_F(RealTemplates, LaterPromptsPartJustAfterTheResumePoints) {
  const ChatMessage system{Role::kSystem, "Be brief."};
  const ChatMessage question{Role::kUser, "1?"};
  for (const Sample& sample : samples_) {
    SCOPED_TRACE(sample.name);
    const ChatTemplate chat(sample.source, tokenizer_);
    const auto now = test::jinja_fixture_time();
    const ChatPrompt first = chat.render({.messages = {system, question}}, now);
    const auto parting = [&](std::vector<ChatMessage> messages) {
      const std::vector<Token> later = chat.render({.messages = std::move(messages)}, now).tokens;
      return std::ranges::mismatch(later, first.tokens).in1 - later.begin();
    };
    const auto is_just_after = [](Position point) {
      return testing::AllOf(testing::Ge(point), testing::Le(point + 2));
    };
    EXPECT_THAT(parting({system, {Role::kUser, "2?"}}), is_just_after(first.resume_points.at(0)));
    // Mistral Nemo has no assistant header.
    if (sample.name.ends_with("mistral-nemo.jinja")) continue;
    EXPECT_THAT(parting({system, question, {Role::kAssistant, "2."}, question}),
                is_just_after(first.resume_points.at(1)));
  }
}

TEST_F(RealTemplates, TakeLinearWorkOnALongConversation) {
  constexpr int kMessages = 4'001;
  json::array messages;
  for (int i = 0; i < kMessages; ++i) {
    messages.push_back(
        json::object{{"role", i % 2 ? "assistant" : "user"}, {"content", std::to_string(i)}});
  }
  const json::object variables = variables_of({{"messages", messages}, {"with_tools", true}});
  for (const Sample& sample : samples_) {
    const jinja::Value values = jinja::from_json(variables, jinja::Origin::kForeign);
    const jinja::RenderOptions options{.limits = {.steps = 500 * kMessages}};
    EXPECT_NO_THROW(jinja::Template(sample.source).render(values.entries(), options))
        << sample.name;
  }
}

}  // namespace
}  // namespace ternd
