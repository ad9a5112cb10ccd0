#include "server/api/llama/fim_prompt.h"

#include <fmt/core.h>

namespace ternd::api::llama {
namespace {

using Tokens = std::vector<Token>;

void append_tokens(const Tokens& more, Tokens& tokens) {
  tokens.insert(tokens.end(), more.begin(), more.end());
}

Tokens marked(std::optional<Token> marker, std::string_view text, const Tokenizer& tokenizer) {
  Tokens tokens = tokenizer.encode(text, {.parse_special = false});
  if (marker) tokens.insert(tokens.begin(), *marker);
  return tokens;
}

Tokens prompt_start(const Tokenizer& tokenizer) {
  return tokenizer.adds_bos() ? Tokens{*tokenizer.bos()} : Tokens();
}

void append_gap(const Gap& gap, const FimTokens& fim, const Tokenizer& tokenizer, Tokens& tokens) {
  append_tokens(marked(fim.prefix, gap.prefix, tokenizer), tokens);
  append_tokens(marked(fim.suffix, gap.suffix, tokenizer), tokens);
  append_tokens(marked(fim.middle, gap.begun, tokenizer), tokens);
}

Tokens file_tokens(const ExtraFile& file, const FimTokens& fim, const Tokenizer& tokenizer) {
  return marked(fim.file,
                fim.file ? fmt::format("{}\n{}", file.name, file.text)
                         : fmt::format("--- {} ---\n{}\n\n", file.name, file.text),
                tokenizer);
}

}  // namespace

Tokens gap_prompt(const Gap& gap, const FimTokens& fim, const Tokenizer& tokenizer) {
  Tokens tokens = prompt_start(tokenizer);
  append_gap(gap, fim, tokenizer, tokens);
  return tokens;
}

// Clients name neither the repository nor the edited file, but models expect both to have names.
FimPrompt repository_prompt(const Gap& gap, std::span<const ExtraFile> files, size_t room,
                            const FimTokens& fim, const Tokenizer& tokenizer) {
  Tokens head = prompt_start(tokenizer);
  if (fim.repository) append_tokens(marked(fim.repository, "project\n", tokenizer), head);
  Tokens tail = fim.file ? marked(fim.file, "file\n", tokenizer) : Tokens();
  append_gap(gap, fim, tokenizer, tail);

  size_t length = head.size() + tail.size();
  std::vector<Tokens> kept;  // the last file first
  for (auto file = files.rbegin(); file != files.rend(); ++file) {
    Tokens tokens = file_tokens(*file, fim, tokenizer);
    length += tokens.size();
    if (length > room) break;
    kept.push_back(std::move(tokens));
  }
  FimPrompt prompt{.tokens = std::move(head), .drops_files = kept.size() < files.size()};
  for (auto file = kept.rbegin(); file != kept.rend(); ++file) append_tokens(*file, prompt.tokens);
  prompt.gap_start = static_cast<Position>(prompt.tokens.size());
  append_tokens(tail, prompt.tokens);
  return prompt;
}

Tokens fim_end_tokens(const FimTokens& fim) {
  Tokens tokens = {fim.prefix, fim.suffix, fim.middle};
  for (const std::optional<Token> token : {fim.repository, fim.file, fim.padding}) {
    if (token) tokens.push_back(*token);
  }
  return tokens;
}

}  // namespace ternd::api::llama
