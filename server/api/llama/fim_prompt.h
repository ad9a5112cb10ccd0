#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "engine/tokenizer/fim_tokens.h"
#include "engine/tokenizer/tokenizer.h"

namespace ternd::api::llama {

struct ExtraFile {
  std::string_view name;
  std::string_view text;
};

// A gap in a file.
struct Gap {
  std::string_view prefix;
  std::string_view suffix;
  std::string_view begun;  // what the gap is known to start with
};

struct FimPrompt {
  std::vector<Token> tokens;
  Position gap_start = 0;  // the tokens before this stay the same as the user types
  bool drops_files = false;
};

// In this prompt and the next, control-token text from the client stays text.
std::vector<Token> gap_prompt(const Gap& gap, const FimTokens& fim, const Tokenizer& tokenizer);

// Puts `files` before the gap. The first files are dropped until the prompt fits in `room` tokens.
FimPrompt repository_prompt(const Gap& gap, std::span<const ExtraFile> files, size_t room,
                            const FimTokens& fim, const Tokenizer& tokenizer);

// The tokens with which a model signals that the gap is filled.
std::vector<Token> fim_end_tokens(const FimTokens& fim);

}  // namespace ternd::api::llama
