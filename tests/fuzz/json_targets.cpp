#include <algorithm>
#include <random>

#include "kernels/check.h"
#include "server/api/anthropic/dialect.h"
#include "server/api/llama/dialect.h"
#include "server/api/ollama/dialect.h"
#include "server/api/openai/dialect.h"
#include "server/api/prompt.h"
#include "server/api/request_body.h"
#include "server/api/rerank_route.h"
#include "server/api/responses/dialect.h"
#include "server/reply/constraints/constraint_compiler.h"
#include "tests/fuzz/target.h"
#include "tests/support/call_forms.h"
#include "tests/support/constraint_walk.h"
#include "tests/support/fake_runner.h"

namespace ternd::fuzz {
namespace {

const Tokenizer& jumbled() {
  static const Tokenizer tokenizer = test::jumbled_tokenizer({"<tool_call>", "</tool_call>"});
  return tokenizer;
}

// Draws from each mask, which must lead to no dead end. Nothing if the reply does not end soon.
std::optional<std::string> walk(const ReplyRules& rules, const ReplyFormat& format,
                                const boost::json::array& tools, size_t seed) {
  static const ConstraintCompiler compiler(jumbled());
  const auto constraint = compiler.compile(rules, format, tools, "tenant");
  if (!constraint) return std::nullopt;
  const auto cursor = constraint->start();
  std::minstd_rand random(seed);
  std::vector<Token> reply;
  while (reply.size() < 24) {
    const std::vector<Token> allowed = test::tokens_in(cursor->allowed(), jumbled());
    TERND_CHECK(!allowed.empty());
    const Token token = allowed[random() % allowed.size()];
    TERND_CHECK(cursor->advance(token));
    if (std::ranges::count(jumbled().end_tokens(), token) > 0) return jumbled().decode(reply);
    reply.push_back(token);
  }
  return std::nullopt;
}

// As a reply's schema, and as a tool's.
void follow_schema(std::string_view text) {
  const std::optional<boost::json::value> schema = try_parse_json(text, RequestLimits().json_depth);
  if (!schema) return;
  const std::optional<std::string> reply = walk({.schema = schema}, {}, {}, text.size());
  TERND_CHECK(!reply || try_parse_json(*reply, RequestLimits().json_depth));
  const boost::json::object function{{"name", "f"}, {"parameters", *schema}};
  boost::json::array tools;
  tools.emplace_back(boost::json::object{{"type", "function"}, {"function", function}});
  walk({.tool_choice = ToolChoice::kRequired},
       {test::all_call_forms()[text.size() % test::all_call_forms().size()]}, tools, text.size());
}

constexpr std::string_view kToolTemplate = R"(
{%- for tool in tools or [] %}{{ tool | tojson }}{% endfor %}
{%- for message in messages %}<|im_start|>{{ message.role }}
{% if message.reasoning_content %}<think>{{ message.reasoning_content }}</think>{% endif %}
{{- message.content }}
{%- for call in message.tool_calls or [] %}<tool_call>
{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}
</tool_call>{% endfor %}<|im_end|>{% endfor %}
{%- if add_generation_prompt %}<|im_start|>assistant
{% if enable_thinking %}<think>{% endif %}{% endif %})";

// Some parsers ask a model for its limits. Nothing is submitted to it.
const ServedModel& idle_model() {
  static const ChatTemplate chat_template(kToolTemplate, jumbled());
  static Engine engine(
      std::make_unique<test::FakeRunner>(RunnerLimits{.pages = 8,
                                                      .context = 128,
                                                      .step_tokens = 128,
                                                      .vocabulary = jumbled().size(),
                                                      .vector_size = 8}),
      {});
  static const ServedModel model{.tokenizer = jumbled(),
                                 .chat_template = chat_template,
                                 .engine = engine,
                                 .fim = FimTokens{1, 2, 3, 4, 5},
                                 .constraints = ConstraintCompiler(jumbled())};
  return model;
}

void prepare(const api::CompletionRequest& request) {
  const auto* conversation = std::get_if<Conversation>(&request.input);
  if (conversation == nullptr) return;
  const ChatPrompt prompt =
      api::render_conversation(*conversation, idle_model().chat_template, "messages");
  walk(request.rules, prompt.format, conversation->tools, prompt.tokens.size());
}

// A body's members say which route it is for.
void read_request(std::string_view text) {
  const boost::json::value root = api::parse_body(text);
  const api::Field body(root);
  const api::RequestDefaults defaults{.vocabulary = jumbled().size(), .tokenizer = &jumbled()};
  const ServedModel& model = idle_model();
  if (body["query"]) return void(api::parse_ranking_request(body, model));
  if (body["truncate"]) return void(api::parse_embedding_request(body, body["input"], model));
  if (body["input_prefix"]) return void(api::llama::parse_infill_request(body, model));
  if (body["n_predict"]) return void(api::llama::parse_completion_request(body, model));
  if (body["options"]) {
    return prepare(body["messages"] ? api::ollama::parse_chat_request(body, defaults)
                                    : api::ollama::parse_generate_request(body, defaults));
  }
  if (body["prompt"]) return prepare(api::openai::parse_text_request(body, defaults));
  if (body["input"]) return prepare(api::responses::parse_request(body, defaults).completion);
  if (body["system"]) return prepare(api::anthropic::parse_request(body, defaults));
  prepare(api::openai::parse_chat_request(body, defaults));
}

}  // namespace

Target schema_target() {
  return {"schema", follow_schema, [] { return seed_lines("schemas.jsonl"); }, true};
}

Target request_target() {
  return {"request", read_request, [] { return seed_lines("requests.jsonl"); }, true};
}

}  // namespace ternd::fuzz
