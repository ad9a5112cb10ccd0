#pragma once

#include <string_view>

namespace ternd {

// What a model gives: tokens, a vector for each input, or a score for each pair of texts.
enum class ModelKind { kChat, kEmbedding, kRanking };

constexpr std::string_view kind_name(ModelKind kind) {
  if (kind == ModelKind::kChat) return "chat";
  return kind == ModelKind::kEmbedding ? "embedding" : "ranking";
}

}  // namespace ternd
