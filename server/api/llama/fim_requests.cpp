#include "server/api/llama/dialect.h"

#include <algorithm>

#include "server/api/context_overflow.h"
#include "server/api/llama/fim_prompt.h"

namespace ternd::api::llama {
namespace {

constexpr int kMaxSuggestions = 16;

const FimTokens& require_fim(const Field& field, const ServedModel& model) {
  if (!model.fim) field.refuse_unsupported("this model has no fill-in-the-middle tokens");
  return *model.fim;
}

std::vector<ExtraFile> parse_extra_files(const Field& list) {
  std::vector<ExtraFile> files;
  for (const Field& file : list) {
    files.push_back({file["filename"].string_or("snippet"), file["text"].string()});
  }
  return files;
}

// Every request gets the same room, so that one that only warms the cache keeps the same files.
size_t prompt_room(const ServedModel& model) {
  constexpr int kReplyTokens = 256;
  const int context = model.engine.limits().context;
  return context - std::min(kReplyTokens, context / 4);
}

}  // namespace

NativeRequest parse_infill_request(const Field& body, const ServedModel& model) {
  const FimTokens& fim = require_fim(body["input_suffix"], model);
  NativeRequest native = parse_native_fields(body, model);
  CompletionRequest& request = native.completion;
  request.choices = body["n_cmpl"].or_else(body["n"]).integer_or(1, 1, kMaxSuggestions);
  request.end_tokens = fim_end_tokens(fim);

  const Gap gap{body["input_prefix"].string(), body["input_suffix"].string(),
                body["prompt"].string_or("")};
  FimPrompt prompt = repository_prompt(gap, parse_extra_files(body["input_extra"]),
                                       prompt_room(model), fim, model.tokenizer);
  request.input = std::vector<RawPrompt>{std::move(prompt.tokens)};
  request.input_field = "input_prefix";
  if (prompt.gap_start >= kPageTokens) request.resume_points = {prompt.gap_start};
  native.drops_files = prompt.drops_files;
  return native;
}

void add_suffix(const Field& body, const ServedModel& model, CompletionRequest& request) {
  const FimTokens& fim = require_fim(body["suffix"], model);
  if (request.echo) body["echo"].refuse_unsupported("it cannot be used with 'suffix'");
  const auto context = static_cast<size_t>(model.engine.limits().context);
  for (RawPrompt& prompt : std::get<std::vector<RawPrompt>>(request.input)) {
    const std::string* prefix = std::get_if<std::string>(&prompt);
    if (prefix == nullptr) body["prompt"].refuse("must be text when there is a 'suffix'");
    std::vector<Token> tokens =
        gap_prompt({*prefix, body["suffix"].string_or("")}, fim, model.tokenizer);
    // Refusing here keeps a huge suffix from being tokenized again for each prompt.
    if (tokens.size() > context) throw ContextOverflow(tokens.size(), context, "prompt");
    prompt = std::move(tokens);
  }
  request.end_tokens = fim_end_tokens(fim);
}

}  // namespace ternd::api::llama
