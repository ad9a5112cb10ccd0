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
  Position gap_start = 0;  // what comes before it outlasts the next keystroke
  bool drops_files = false;
};

// Control-token text in it stays text, as in all of these prompts.
std::vector<Token> gap_prompt(const Gap& gap, const FimTokens& fim, const Tokenizer& tokenizer);

// The gap in a repository of `files`, less the first of them while it is longer than `room` tokens.
FimPrompt repository_prompt(const Gap& gap, std::span<const ExtraFile> files, size_t room,
                            const FimTokens& fim, const Tokenizer& tokenizer);

// Each of them means that the gap is filled.
std::vector<Token> fim_end_tokens(const FimTokens& fim);

}  // namespace ternd::api::llama
