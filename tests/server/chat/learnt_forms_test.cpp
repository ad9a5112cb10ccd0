#include <fmt/core.h>
#include <gmock/gmock.h>

#include <cstdlib>
#include <filesystem>
#include <set>

#include "engine/base/json.h"
#include "server/chat/chat_template.h"
#include "server/jinja/json.h"
#include "server/jinja/template.h"
#include "server/models/chosen_template.h"
#include "server/reply/constraints/constraint_compiler.h"
#include "server/reply/text/text_decoder.h"
#include "server/reply/tool_calls/reply_parser.h"
#include "tests/server/chat/chat_tokenizer.h"
#include "tests/server/chat/parsed_reply.h"
#include "tests/server/jinja/fixtures.h"
#include "tests/support/call_forms.h"
#include "tests/support/constraint_walk.h"

namespace ternd {
namespace {

namespace json = boost::json;

class FormLearning : public testing::Test {
 protected:
  // `turn` writes the assistant's message `m`.
  ReplyFormat format_of(const std::string& turn, const std::string& prompt_end = "") const {
    const std::string source =
        "{% for t in tools %}{{ t.function.name }} {% endfor %}{% for m in messages %}"
        "<|im_start|>{{ m.role }}\n{% if m.role == 'assistant' %}" +
        turn +
        "{% else %}{{ m.content }}{% endif %}<|im_end|>\n{% endfor %}"
        "{% if add_generation_prompt %}<|im_start|>assistant\n" +
        prompt_end + "{% endif %}";
    return ChatTemplate(source, tokenizer_).render(question_).format;
  }

  // `call` writes the call `c`, whose function is `f`.
  std::string markup_of(const std::string& opening, const std::string& call,
                        const std::string& separator, const std::string& closing) const {
    return format_of("{{ m.content }}{% if m.tool_calls %}" + opening +
                     "{% for c in m.tool_calls %}{% set f = c.function %}" + call +
                     "{% if not loop.last %}" + separator + "{% endif %}{% endfor %}" + closing +
                     "{% endif %}")
        .calls->text;
  }

  const Tokenizer tokenizer_ = test::chat_tokenizer();
  const json::value fixture_ = test::jinja_fixture("public_calls.json");
  const json::value& inputs_ = fixture_.at("inputs");
  const json::array& tools_ = inputs_.at("variables").at("tools").as_array();
  const Conversation question_{.messages = {{Role::kUser, "Please change it."}}, .tools = tools_};
};

TEST_F(FormLearning, CallsInJson) {
  const std::string object =
      R"({"name": "{{ f.name }}", "arguments": {{ f.arguments|tojson }}, "id": "{{ c.id }}"})";
  EXPECT_EQ(markup_of("[CALLS][", object, ", ", "]"), test::json_list_form()->text);
  EXPECT_EQ(markup_of("[", object, ", ", "]"), test::json_list_form("[")->text);
  EXPECT_EQ(markup_of("", "[CALLS]{{ f.name }}[ID]{{ c.id }}[ARGS]{{ f.arguments }}", "", ""),
            test::name_first_form()->text);
  EXPECT_EQ(markup_of("",
                      "<call>{{ f.name }}:{{ loop.index0 }}<sep>{{ '{' }}"
                      "{% for k, v in f.arguments.items() %}{{ k }}:"
                      "{{ '<q>' ~ v ~ '<q>' if v is string else v }}{{ ',' if not loop.last }}"
                      "{% endfor %}}</call>",
                      "", ""),
            test::odd_quote_form()->text);
}

TEST_F(FormLearning, CallsWithParameters) {
  EXPECT_EQ(markup_of("<｜calls>\n",
                      "<｜use name=\"{{ f.name }}\">\n{% for k, v in f.arguments.items() %}"
                      "<｜arg name=\"{{ k }}\" text=\"{{ 'yes' if v is string else 'no' }}\">"
                      "{{ v }}</｜arg>\n{% endfor %}</｜use>",
                      "{{ '\\n' }}", "{{ '\\n' }}</｜calls>"),
            test::typed_parameter_form()->text);
}

TEST_F(FormLearning, WhatCannotBeDescribedGetsTheBuiltInForm) {
  for (const char* call :
       {"<c>{{ f.name }}({{ f.arguments.values()|join(', ') }})</c>",
        "{{ f.name }} {{ f.arguments|tojson }}", "<c>{{ f.arguments|tojson }}{{ f.name }}</c>"}) {
    EXPECT_EQ(markup_of("", call, "", ""), tagged_json_form()->text) << call;
  }
}

TEST_F(FormLearning, ReasoningAndTheAnswersOwnTags) {
  const std::string block =
      "{% if m.reasoning_content %}<mind>{{ m.reasoning_content }}</mind>{% endif %}";
  const json::array expected{json::array{"reasoning", "a"}, json::array{"text", "b"}};
  const ReplyFormat tagged = format_of(block + "<say>{{ m.content }}");
  EXPECT_EQ(parsed_reply(tagged, tools_, {"<mind>a</mind>\n<say>b"}), expected);
  const ReplyFormat in_words = format_of(
      "{% if m.reasoning_content %}{{ m.reasoning_content }}\nSo, in sum: {% endif %}{{ m.content "
      "}}",
      "Let me see.\n");
  EXPECT_EQ(parsed_reply(in_words, tools_, {"a\nSo, in sum: b"}), expected);
  const ReplyFormat mentioned = format_of("{{ m.content.split('[/THINK]')[-1] }}");
  EXPECT_EQ(parsed_reply(mentioned, tools_, {"[THINK]a[/THINK]b"}), expected);
  EXPECT_EQ(format_of("{{ m.content }}").thinking, Thinking::kNever);
}

TEST_F(FormLearning, AFilesTemplateForToolsServesOnlyRequestsWithTools) {
  const std::string plain(chatml_template());
  const auto load = [&](const std::string& for_tools) {
    gguf::Metadata metadata;
    metadata.set("tokenizer.chat_template", plain);
    metadata.set("tokenizer.chat_template.tool_use", for_tools);
    return ChosenTemplate::load({}, {}, metadata, tokenizer_).chat_template;
  };
  const ChatTemplate chat = load("With tools." + plain);
  EXPECT_THAT(chat.render(question_).text, testing::StartsWith("With tools."));
  EXPECT_THAT(chat.render({.messages = question_.messages}).text,
              testing::StartsWith("<|im_start|>"));
  EXPECT_THAT(load("{% broken").render(question_).text, testing::StartsWith("<|im_start|>"));
}

TEST_F(FormLearning, AControlTokenOfTheFormIsDecodedAndMayBeSampled) {
  const Tokenizer tokenizer = test::jumbled_tokenizer({"[CALLS]", "[OTHER]"});
  const Token own = tokenizer.encode("[CALLS]").at(0);
  const Token other = tokenizer.encode("[OTHER]").at(0);
  const ReplyFormat format{test::json_list_form()};
  TextDecoder decoder(tokenizer, reply_markup(format));
  EXPECT_EQ(decoder.push(own), "[CALLS]");
  EXPECT_EQ(decoder.push(other), "");
  const auto constraint = ConstraintCompiler(tokenizer, {format})
                              .compile({.tool_choice = ToolChoice::kRequired}, format, tools_, "");
  EXPECT_TRUE(constraint->start()->advance(own));
}

// tests/tools/make_calls_fixture.py says which templates these are.
class PublicTemplates : public FormLearning {
 protected:
  void SetUp() override {
    if (folder_ == nullptr) GTEST_SKIP() << "TERND_TEST_TEMPLATES does not name their folder";
  }

  std::string source_of(std::string_view name) const {
    return test::read_file(std::filesystem::path(folder_) / fmt::format("{}.jinja", name));
  }

  // What the model writes in one of the fixture's cases, which jinja2 renders alike.
  std::string reply_in(const std::string& source, const json::value& trial) const {
    json::array calls = inputs_.at("calls").as_array();
    calls.resize(trial.at("calls").as_int64());
    json::object turn{{"role", "assistant"}, {"content", ""}, {"tool_calls", calls}};
    json::object variables = inputs_.at("variables").as_object();
    if (trial.at("thinks") == true) {
      turn["reasoning_content"] = inputs_.at("thought");
      variables["enable_thinking"] = true;
    }
    variables["messages"] = json::array{inputs_.at("question"), turn};
    variables["add_generation_prompt"] = false;
    const jinja::Value values = jinja::from_json(variables, jinja::Origin::kForeign);
    const std::string text(jinja::Template(source)
                               .render(values.entries(), {.now = test::jinja_fixture_time()})
                               .view());
    EXPECT_EQ(test::digest(text), trial.at("digest"));
    const int64_t begin = trial.at("reply").at(0).as_int64();
    return text.substr(begin, trial.at("reply").at(1).as_int64() - begin);
  }

  json::array expected_in(const json::value& trial) const {
    json::array expected;
    if (trial.at("thinks") == true)
      expected.push_back(json::array{"reasoning", inputs_.at("thought")});
    for (int64_t i = 0; i < trial.at("calls").as_int64(); ++i) {
      const json::value& function = inputs_.at("calls").at(i).at("function");
      expected.push_back(json::array{function.at("name"), function.at("arguments")});
    }
    return expected;
  }

  const char* const folder_ = std::getenv("TERND_TEST_TEMPLATES");
};

TEST_F(PublicTemplates, TheirOwnCallsAreReadBackSplitAtEveryByte) {
  // These never list the tools, so their models are given the built-in form.
  const std::set<std::string_view> without_tools = {"deepseek-ai-DeepSeek-R1-Distill-Qwen-32B",
                                                    "deepseek-ai-DeepSeek-V3.1"};
  ASSERT_EQ(fixture_.at("templates").as_object().size(), 44);
  for (const auto& entry : fixture_.at("templates").as_object()) {
    const std::string_view name = entry.key();
    SCOPED_TRACE(name);
    const std::string source = source_of(name);
    const ChatTemplate chat(source, tokenizer_);
    EXPECT_EQ(chat.abilities().tools, !without_tools.contains(name));
    if (!chat.abilities().tools) continue;
    for (const json::value& trial : entry.value().as_array()) {
      Conversation conversation = question_;
      if (trial.at("thinks") == true) conversation.thinks = true;
      const ReplyFormat format = chat.render(conversation).format;
      const std::string text = reply_in(source, trial);
      const std::string_view reply = text;
      const json::array expected = expected_in(trial);
      std::vector<std::string_view> bytes;
      int wrong_cuts = 0;
      for (size_t i = 0; i < reply.size(); ++i) {
        bytes.push_back(reply.substr(i, 1));
        wrong_cuts +=
            parsed_reply(format, tools_, {reply.substr(0, i), reply.substr(i)}) != expected;
      }
      EXPECT_EQ(parsed_reply(format, tools_, bytes), expected) << reply;
      EXPECT_EQ(wrong_cuts, 0);
    }
  }
}

TEST_F(PublicTemplates, WhatTheirGrammarsAllowIsReadBackAsCalls) {
  const Tokenizer jumbled = test::jumbled_tokenizer();
  const json::array tools = json::parse(R"([{"type": "function", "function": {"name": "f",
    "description": "", "parameters": {"type": "object", "required": ["a", "b"], "properties": {
      "a": {"type": "string", "maxLength": 3, "description": ""},
      "b": {"type": "boolean", "description": ""}}}}}])")
                                .as_array();
  const ReplyRules rules{.tool_choice = ToolChoice::kRequired};
  std::mt19937 random(1);
  for (const auto& entry : fixture_.at("templates").as_object()) {
    const ChatTemplate chat(source_of(entry.key()), jumbled);
    const ReplyFormat format{
        chat.render({.messages = question_.messages, .tools = tools}).format.calls};
    const auto constraint = ConstraintCompiler(jumbled, {format}).compile(rules, format, tools, "");
    for (int trial = 0; trial < 3; ++trial) {
      const std::string reply = jumbled.decode(test::random_reply(*constraint, jumbled, random));
      SCOPED_TRACE(std::string(entry.key()) + ": " + reply);
      const json::array calls = parsed_reply(format, tools, {reply}, rules);
      EXPECT_FALSE(calls.empty());
      for (const json::value& call : calls) {
        EXPECT_TRUE(call.at(0) == "f" && call.at(1).at("a").is_string() &&
                    call.at(1).at("b").is_bool());
      }
    }
  }
}

}  // namespace
}  // namespace ternd
