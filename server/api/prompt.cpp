#include "server/api/prompt.h"

#include "engine/base/utf8.h"
#include "engine/tokenizer/piece_cursor.h"
#include "server/api/context_overflow.h"
#include "server/base/api_error.h"
#include "server/chat/continued_answer.h"
#include "server/reply/constraints/reply_grammar.h"

namespace ternd::api {
namespace {

void check_length(size_t tokens, const CompletionRequest& request, const ServedModel& model) {
  const std::string& field = request.input_field;
  if (tokens == 0) {
    throw ApiError(400, "invalid_value", fmt::format("'{}' gives an empty prompt.", field), field);
  }
  const auto context = static_cast<size_t>(model.engine.limits().context);
  if (tokens + (request.max_tokens > 0 ? 1 : 0) > context) {
    throw ContextOverflow(tokens, context, field);
  }
}

std::vector<size_t> token_offsets(std::string_view bytes, const std::vector<Token>& tokens,
                                  const Tokenizer& tokenizer) {
  std::vector<size_t> offsets;
  Utf8Decoder decoder;
  PieceCursor cursor(bytes);
  for (const Token token : tokens) {
    const std::string_view piece = cursor.advance(tokenizer.piece(token));
    offsets.push_back(decoder.offset_of(piece));
    decoder.push(piece);
  }
  decoder.push(bytes.substr(cursor.offset()));
  offsets.push_back(decoder.offset_of(" "));
  return offsets;
}

// Only the start of the whole has a BOS.
void put_before(const std::vector<Token>& earlier, const Tokenizer& tokenizer, ChatPrompt& chat) {
  if (earlier.empty()) return;
  const int skipped = !chat.tokens.empty() && chat.tokens.front() == tokenizer.bos() ? 1 : 0;
  chat.tokens.erase(chat.tokens.begin(), chat.tokens.begin() + skipped);
  chat.tokens.insert(chat.tokens.begin(), earlier.begin(), earlier.end());
  const Position shift = static_cast<Position>(earlier.size()) - skipped;
  for (Position& point : chat.resume_points) point += shift;
  for (MediaSpan& span : chat.media) span.first += shift;
}

Prompt prepare_raw(const RawPrompt& raw, const CompletionRequest& request,
                   const ServedModel& model) {
  const std::string* text = std::get_if<std::string>(&raw);
  Prompt prompt{.tokens = text != nullptr ? model.tokenizer.encode(*text, {.add_special = true})
                                          : std::get<std::vector<Token>>(raw),
                .resume_points = request.resume_points};
  check_length(prompt.tokens.size(), request, model);
  if (request.echo || request.top_logprobs) {
    const std::string bytes = text != nullptr ? *text : model.tokenizer.decode(prompt.tokens);
    prompt.text = to_valid_utf8(bytes);
    prompt.offsets = token_offsets(bytes, prompt.tokens, model.tokenizer);
  }
  return prompt;
}

}  // namespace

ChatPrompt render_conversation(const Conversation& conversation, const ChatTemplate& chat_template,
                               const std::string& field) {
  try {
    return chat_template.render(conversation);
  } catch (const Error& error) {
    throw ApiError(400, "invalid_value",
                   fmt::format("'{}' cannot be rendered: {}", field, error.what()), field);
  }
}

std::vector<Prompt> prepare_prompts(const CompletionRequest& request, const ServedModel& model,
                                    std::string_view tenant) {
  ReplyRules rules = request.rules;
  if (!rules.reasoning_budget)
    rules.reasoning_budget = model.chat_template.reasoning_defaults().budget;
  std::vector<Prompt> prompts;
  if (const auto* conversation = std::get_if<Conversation>(&request.input)) {
    ChatPrompt chat = render_conversation(*conversation, model.chat_template, request.input_field);
    put_before(request.earlier_tokens, model.tokenizer, chat);
    check_length(chat.tokens.size(), request, model);
    if (rules.schema || rules.grammar) rules.continued = continued_answer(*conversation);
    // What follows a call that the grammar took for text would escape it.
    const constraints::ReplyPlan plan(rules, chat.format, conversation->tools);
    const bool accepts_others = rules.passes_other_calls && !plan.needs_grammar();
    prompts.push_back(
        {.tokens = std::move(chat.tokens),
         .resume_points = std::move(chat.resume_points),
         .format = chat.format,
         .tools = ToolCatalog(conversation->tools, accepts_others),
         .constraint = model.constraints.compile(rules, chat.format, conversation->tools, tenant),
         .media = std::move(chat.media)});
    // An answer that has begun under a grammar stays one, whatever markup it goes on with.
    if (!plan.continued.empty()) prompts.back().format.calls = nullptr;
  } else {
    const auto constraint = model.constraints.compile(rules, {}, {}, tenant);
    for (const RawPrompt& raw : std::get<std::vector<RawPrompt>>(request.input)) {
      prompts.push_back(prepare_raw(raw, request, model));
      prompts.back().constraint = constraint;
    }
  }
  return prompts;
}

}  // namespace ternd::api
