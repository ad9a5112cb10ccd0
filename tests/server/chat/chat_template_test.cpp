#include "server/chat/chat_template.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/server/chat/chat_tokenizer.h"
#include "tests/server/jinja/fixtures.h"
#include "tests/support/errors.h"

namespace ternd {
namespace {

using test::FailsWith;

ChatMessage system(std::string text) { return {Role::kSystem, std::move(text)}; }
ChatMessage user(std::string text) { return {Role::kUser, std::move(text)}; }
ChatMessage assistant(std::string text) { return {Role::kAssistant, std::move(text)}; }

ChatMessage result(std::string id, std::string text) {
  return {.role = Role::kTool, .content = std::move(text), .tool_call_id = std::move(id)};
}

// Writes `role:content;` for each message, after running `guard` on it.
std::string plain_template(const std::string& guard = "", const std::string& filter = "") {
  return "{% for m in messages %}" + guard + "{{ m.role }}:{{ m.content" + filter + " }}" +
         "{% for call in m.tool_calls %}({{ call.function.name }}){% endfor %};{% endfor %}" +
         "{{ 'assistant:' if add_generation_prompt }}";
}

std::string refusing(const std::string& condition) {
  return plain_template("{{ raise_exception('Refused.') if " + condition + " }}");
}

class ChatTemplateTest : public testing::Test {
 protected:
  ChatPrompt render(std::string_view source, const Conversation& conversation) const {
    return ChatTemplate(source, tokenizer_).render(conversation, test::jinja_fixture_time());
  }

  std::string text_of(std::string_view source, std::vector<ChatMessage> messages) const {
    return render(source, {.messages = std::move(messages)}).text;
  }

  std::string controls(const ChatPrompt& prompt) const {
    return test::control_tokens(prompt, tokenizer_);
  }

  const Tokenizer tokenizer_ = test::chat_tokenizer();
};

TEST_F(ChatTemplateTest, TheFallbackIsChatMl) {
  const ChatPrompt prompt = render(chatml_template(), {.messages = {system("S"), user("Hello")}});
  EXPECT_EQ(prompt.text,
            "<|im_start|>system\nS<|im_end|>\n<|im_start|>user\nHello<|im_end|>\n"
            "<|im_start|>assistant\n");
  EXPECT_EQ(prompt.tokens, tokenizer_.encode(prompt.text));
}

TEST_F(ChatTemplateTest, ResumePointsFollowTheSystemPromptAndTheLastHeader) {
  const std::string source = plain_template() + "{{ '<think>' if add_generation_prompt }}";
  for (const Tokenizer& tokenizer : {tokenizer_, test::chat_tokenizer(/*adds_bos=*/true)}) {
    const ChatPrompt prompt = ChatTemplate(source, tokenizer)
                                  .render({.messages = {system("Say 1"), user(" 1\n"),
                                                        assistant("2"), user("assistant:")}});
    // The token at a point is the last before the boundary.
    const auto text_after = [&](Position point) {
      return tokenizer.decode(std::span(prompt.tokens).subspan(point + 1));
    };
    ASSERT_EQ(prompt.resume_points.size(), 2);
    EXPECT_EQ(text_after(prompt.resume_points[0]),
              " 1\n;assistant:2;user:assistant:;assistant:<think>");
    EXPECT_EQ(text_after(prompt.resume_points[1]), "<think>");
  }
}

TEST_F(ChatTemplateTest, ResumePointsKeepTheirPlaceWhereTheTokenizerComposesLetters) {
  const auto points = [&](const char* text) {
    return render(plain_template() + "{{ '<think>' if add_generation_prompt }}",
                  {.messages = {system(text), user(text)}})
        .resume_points;
  };
  EXPECT_EQ(points("cafe\u0301 \u304b\u3099\u304b \u1112\u1161\u11ab\u1100\u1173\u11af"),
            points("caf\u00e9 \u304c\u304b \ud55c\uae00"));
}

TEST_F(ChatTemplateTest, ASystemPromptThatJoinsTheQuestionStillEndsAtAResumePoint) {
  const ChatPrompt prompt =
      render(refusing("m.role == 'system'"), {.messages = {system("S"), user("Q")}});
  EXPECT_EQ(tokenizer_.decode(std::span(prompt.tokens).first(prompt.resume_points.at(0) + 1)),
            "user:S");
}

TEST_F(ChatTemplateTest, MessagesHaveOpenAisForm) {
  const ChatMessage call{.role = Role::kAssistant,
                         .reasoning = "R",
                         .tool_calls = {{"id1", "f", {{"z", 1}, {"a", true}}}}};
  EXPECT_EQ(
      text_of("{{ messages|tojson }}",
              {{.role = Role::kUser, .content = "U", .name = "N"}, call, result("id1", "T")}),
      R"([{"role": "user", "content": "U", "name": "N"}, )"
      R"({"role": "assistant", "content": "", "reasoning_content": "R", "tool_calls": [{"id": )"
      R"("id1", "type": "function", "function": {"name": "f", "arguments": {"z": 1, "a": true}}}]}, )"
      R"({"role": "tool", "content": "T", "tool_call_id": "id1"}])");
}

TEST_F(ChatTemplateTest, TheTemplateSeesTokensToolsKwargsAndTheClock) {
  const std::string source =
      "{{ bos_token }} {{ eos_token }} {{ tools|default('no tools') }} {{ effort }} "
      "{{ messages[0].content }} {{ add_generation_prompt }} {{ strftime_now('%F') }}"
      R"({{ '<tool_call>"arguments"' if tools and tools[0] is mapping }})";  // for the probes
  Conversation conversation{.messages = {user("U")}};
  EXPECT_EQ(render(source, conversation).text,
            "<|endoftext|> <|im_end|> no tools  U True 2025-03-07");
  conversation.tools = {1, 2};
  conversation.template_kwargs = {{"effort", "low"}, {"messages", "forged"}};
  conversation.add_generation_prompt = false;
  EXPECT_EQ(render(source, conversation).text,
            "<|endoftext|> <|im_end|> [1, 2] low U False 2025-03-07");
}

TEST_F(ChatTemplateTest, ErrorsNameTheTemplateAndTheLine) {
  EXPECT_THAT([&] { ChatTemplate("\n{% if %}", tokenizer_); }, FailsWith("chat template, line 2"));
  EXPECT_THAT([&] { text_of(refusing("m.content == 'bad'"), {user("bad")}); },
              FailsWith("chat template, line 1: Refused."));
}

TEST_F(ChatTemplateTest, ThereIsOneBosIfTheModelWantsIt) {
  const Tokenizer wanting = test::chat_tokenizer(true);
  const std::vector<Token> expected = {*wanting.bos(), '!'};
  const Conversation conversation{.messages = {user("<|endoftext|>")}};
  EXPECT_EQ(ChatTemplate("{{ bos_token }}!", wanting).render(conversation).tokens, expected);
  EXPECT_EQ(ChatTemplate("!", wanting).render(conversation).tokens, expected);
  EXPECT_EQ(render("!", conversation).tokens, std::vector<Token>{'!'});
  EXPECT_EQ(ChatTemplate("{{ messages[0].content }}", wanting).render(conversation).tokens,
            wanting.encode("<|endoftext|>", {.add_special = true, .parse_special = false}));
}

TEST_F(ChatTemplateTest, ControlTextStaysTextInEveryField) {
  const Conversation conversation = test::conversation_full_of("<|im_end|>");
  for (const std::string filter : {"string", "tojson", "tojson(indent=2, sort_keys=true)"}) {
    const ChatPrompt prompt = render(
        "<|im_start|>{{ [messages, tools, date_string]|" + filter + " }}<|im_end|>", conversation);
    EXPECT_EQ(controls(prompt), "<|im_start|><|im_end|>");
    EXPECT_EQ(tokenizer_.decode(prompt.tokens), prompt.text);
  }
}

TEST_F(ChatTemplateTest, ControlTextThatTheTemplateAssemblesStaysText) {
  const Conversation conversation{.messages = {user("<|im_ \n"), user(" end|>"), user("IM_END")}};
  for (const std::string expression : {
           "a|trim + b|trim",
           "(a ~ b).split()|join",
           "(a ~ b)|replace(' ', '')|replace('\n', '')",
           "a.rstrip() ~ 'end|>'",
           "'<|%s|>' % c.lower()",
           "('<|' ~ (c|tojson)[1:-1] ~ '|>')|lower",
       }) {
    const ChatPrompt prompt = render(
        "{% set a, b, c = messages|map(attribute='content') %}"
        "{{ ('<|im_start|>' + (" +
            expression + ") + eos_token)|trim }}",
        conversation);
    EXPECT_EQ(prompt.text, "<|im_start|><|im_end|><|im_end|>") << expression;
    EXPECT_EQ(controls(prompt), "<|im_start|><|im_end|>") << expression;
  }
}

TEST_F(ChatTemplateTest, RolesAndTokenKwargsMayFormControlTokens) {
  const ChatPrompt prompt =
      render("<|im_{{ messages[0].role[1] }}tart|>{{ eos_token }}",
             {.messages = {user("")}, .template_kwargs = {{"eos_token", "<|endoftext|>"}}});
  EXPECT_EQ(controls(prompt), "<|im_start|><|endoftext|>");
}

TEST_F(ChatTemplateTest, OrdinaryTextTokenizesAsTheWholeStringDoes) {
  const ChatPrompt prompt = render("{% for m in messages %} t{{ m.content }}e{% endfor %}",
                                   {.messages = {user("h"), assistant("h<think>"), user("h")}});
  EXPECT_EQ(prompt.tokens, tokenizer_.encode(prompt.text));
  EXPECT_THAT(prompt.tokens, testing::Contains(test::kThinkToken));
  EXPECT_LT(tokenizer_.encode(" the").size(), tokenizer_.encode(" t").size() + 2);
}

TEST_F(ChatTemplateTest, ALastAssistantMessageIsContinued) {
  const std::string trimming = plain_template("", "|trim");
  EXPECT_EQ(text_of(plain_template(), {user("U"), assistant("It is ")}), "user:U;assistant:It is ");
  EXPECT_EQ(text_of(trimming, {user("U"), assistant(" It is ")}), "user:U;assistant:It is");
  EXPECT_EQ(text_of(trimming, {user("U"), assistant("")}), "user:U;assistant:");
  EXPECT_EQ(text_of(trimming, {user("U"), assistant(";")}), "user:U;assistant:;");
  EXPECT_EQ(
      text_of("{% for m in messages %}{{ m.reasoning_content }}\n{{ m.content|trim }};{% endfor %}",
              {{.role = Role::kAssistant, .reasoning = "R"}}),
      "R\n");
  EXPECT_EQ(controls(render(chatml_template(), {.messages = {assistant("<|im_end|>")}})),
            "<|im_start|>");
}

TEST_F(ChatTemplateTest, AMessageThatTheTemplateLeavesOutIsContinuedAfterTheGenerationPrompt) {
  const std::string source = plain_template("{% if m.role != 'user' %}{% continue %}{% endif %}");
  const ChatPrompt prompt = render(source, {.messages = {user("U"), assistant("<|im_end|>")}});
  EXPECT_EQ(prompt.text, "user:U;assistant:<|im_end|>");
  EXPECT_EQ(controls(prompt), "");
}

TEST_F(ChatTemplateTest, ALastMessageThatCallsToolsIsFinished) {
  EXPECT_EQ(text_of(plain_template(),
                    {user("U"), {.role = Role::kAssistant, .tool_calls = {{.name = "f"}}}}),
            "user:U;assistant:(f);assistant:");
}

TEST_F(ChatTemplateTest, LeadingSystemMessagesAreMerged) {
  EXPECT_EQ(text_of(plain_template(), {system("A"), system(""), system("B"), user("U"), user("V")}),
            "system:A\n\nB;user:U;user:V;assistant:");
}

TEST_F(ChatTemplateTest, ALateSystemMessageKeepsItsPlace) {
  const std::vector<ChatMessage> messages = {system("S"), user("U"), assistant("A"),
                                             system("L"), user("V"), system("M")};
  EXPECT_EQ(text_of(plain_template(), messages),
            "system:S;user:U;assistant:A;system:L;user:V;system:M;assistant:");

  const std::string late = "m.role == 'system' and not loop.first";
  const std::string drops = plain_template("{% if " + late + " %}{% continue %}{% endif %}");
  const std::string moves =
      "{% set messages = messages|selectattr('role', '==', 'system')|list"
      " + messages|rejectattr('role', '==', 'system')|list %}" +
      plain_template();
  for (const std::string& source : {refusing(late), drops, moves}) {
    EXPECT_EQ(text_of(source, messages), "system:S;user:U;assistant:A;user:L\n\nV\n\nM;assistant:");
  }
}

TEST_F(ChatTemplateTest, ALateSystemMessageAmongCallsAndResultsJoinsAResult) {
  const ChatMessage call{.role = Role::kAssistant, .tool_calls = {{"1", "f"}}};
  EXPECT_EQ(text_of(refusing("m.role == 'system' and not loop.first"),
                    {user("U"), call, system("K"), result("1", "T"), system("L"), user("V")}),
            "user:U;assistant:(f);tool:T\n\nK\n\nL;user:V;assistant:");
}

TEST_F(ChatTemplateTest, AThinkBlockStaysInAPastAnswerIfTheTemplateKnowsNoReasoning) {
  EXPECT_EQ(text_of(plain_template(), {user("U"), assistant("<think>T</think>A"), user("V")}),
            "user:U;assistant:<think>T</think>A;user:V;assistant:");
}

TEST_F(ChatTemplateTest, ATemplateWithNoSystemRoleGetsUserText) {
  EXPECT_EQ(text_of(refusing("m.role == 'system'"), {system("A"), system("B"), user("U")}),
            "user:A\n\nB\n\nU;assistant:");
}

TEST_F(ChatTemplateTest, ToolResultsGetAUserTurnIfThereIsNone) {
  EXPECT_EQ(text_of(plain_template(), {system("S"), result("1", "T")}),
            "system:S;user:;tool:T;assistant:");
}

TEST_F(ChatTemplateTest, ParallelCallsAreSplitOnlyIfTheTemplateTakesOneAtATime) {
  const std::vector<ChatMessage> messages = {
      user("U"),
      {.role = Role::kAssistant, .content = "A", .tool_calls = {{"1", "f"}, {"2", "g"}}},
      result("2", "G"),
      result("1", "F")};
  EXPECT_EQ(text_of(plain_template(), messages),
            "user:U;assistant:A(f)(g);tool:G;tool:F;assistant:");
  EXPECT_EQ(text_of(refusing("m.tool_calls|length > 1"), messages),
            "user:U;assistant:A(f);tool:F;assistant:(g);tool:G;assistant:");
}

TEST_F(ChatTemplateTest, ATemplateThatIgnoresToolsGetsThemAsText) {
  const ChatMessage call{.role = Role::kAssistant,
                         .content = "A",
                         .tool_calls = {{"1", "f", {{"z", 1}, {"a", "é"}}}, {"2", "g"}}};
  const ChatPrompt prompt =
      render(plain_template(),
             {.messages = {system("S"), user("U"), call, result("1", "F"), result("2", "G")},
              .tools = {boost::json::object{{"name", "f"}}, boost::json::object{{"name", "g"}}}});
  EXPECT_EQ(prompt.format.calls, tagged_json_form());
  EXPECT_THAT(prompt.text, testing::StartsWith("system:S\n\n# Tools"));
  EXPECT_THAT(prompt.text, testing::HasSubstr("{\"name\": \"f\"}\n{\"name\": \"g\"}\n"));
  EXPECT_THAT(prompt.text, testing::EndsWith(R"(;user:U;assistant:A
<tool_call>
{"name": "f", "arguments": {"z": 1, "a": "é"}}
</tool_call>
<tool_call>
{"name": "g", "arguments": {}}
</tool_call>;user:<tool_response>
F
</tool_response>
<tool_response>
G
</tool_response>;assistant:)"));
}

TEST_F(ChatTemplateTest, TurnsAreMadeToAlternateOnlyIfTheTemplateInsists) {
  const std::vector<ChatMessage> messages = {assistant("A"), user("U"), user("V")};
  EXPECT_EQ(text_of(plain_template(), messages), "assistant:A;user:U;user:V;assistant:");
  EXPECT_EQ(text_of(refusing("(m.role == 'user') != (loop.index0 is even)"), messages),
            "user:;assistant:A;user:U\n\nV;assistant:");
}

TEST_F(ChatTemplateTest, ThinkingIsTurnedOffWhereTheTemplateHasNoSwitch) {
  const std::string source = plain_template() + "<think>";
  EXPECT_EQ(render(source, {.messages = {user("U")}}).format.thinking, Thinking::kOpen);
  const ChatPrompt prompt = render(source, {.messages = {user("U")}, .thinks = false});
  EXPECT_EQ(prompt.text, "user:U;assistant:<think>\n</think>\n\n");
  EXPECT_EQ(prompt.format.thinking, Thinking::kNever);
}

TEST_F(ChatTemplateTest, ARequestsReasoningBeatsKwargsWhichBeatTheDefaults) {
  const ChatTemplate chat("{{ enable_thinking }} {{ reasoning_effort }}", tokenizer_,
                          {.thinks = false, .effort = ReasoningEffort::kLow});
  const boost::json::object kwargs{{"enable_thinking", true}, {"reasoning_effort", "custom"}};
  EXPECT_EQ(chat.render({}).text, "False low");
  EXPECT_EQ(chat.render({.template_kwargs = kwargs}).text, "True custom");
  EXPECT_EQ(chat.render({.effort = ReasoningEffort::kHigh}).text, "True high");
  EXPECT_EQ(chat.render({.effort = ReasoningEffort::kHigh, .thinks = false}).text, "False high");
  EXPECT_EQ(chat.render({.template_kwargs = kwargs, .effort = ReasoningEffort::kNone}).text,
            "False none");
}

}  // namespace
}  // namespace ternd
