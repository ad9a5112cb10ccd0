#pragma once

#include <optional>

#include "engine/gguf/metadata.h"
#include "kernels/types.h"

namespace ternd {

// The markers with which a model was trained to fill in the middle of a file.
struct FimTokens {
  Token prefix = 0;
  Token suffix = 0;
  Token middle = 0;
  std::optional<Token> repository;
  std::optional<Token> file;
  std::optional<Token> padding;
};

// Finds the markers by the file's keys, or else by their usual spellings. Returns nothing unless
// the prefix, the suffix and the middle all exist.
std::optional<FimTokens> find_fim_tokens(const gguf::Metadata& metadata);

}  // namespace ternd
