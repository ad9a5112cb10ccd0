#include "engine/tokenizer/fim_tokens.h"

#include <fmt/core.h>

#include <algorithm>
#include <initializer_list>

namespace ternd {

std::optional<FimTokens> find_fim_tokens(const gguf::Metadata& metadata) {
  const std::vector<std::string>* tokens = metadata.strings("tokenizer.ggml.tokens");
  if (tokens == nullptr) return std::nullopt;
  using Names = std::initializer_list<std::string_view>;
  const auto find = [&](Names keys, Names spellings) -> std::optional<Token> {
    for (const std::string_view key : keys) {
      const auto id = metadata.integer(fmt::format("tokenizer.ggml.{}_token_id", key));
      if (id && *id >= 0 && *id < std::ssize(*tokens)) return static_cast<Token>(*id);
    }
    const auto found = std::ranges::find_first_of(*tokens, spellings);
    if (found == tokens->end()) return std::nullopt;
    return static_cast<Token>(found - tokens->begin());
  };
  // The spellings are those of Qwen, StarCoder, SantaCoder, DeepSeek and Code Llama.
  const auto prefix = find({"fim_pre", "prefix"}, {"<|fim_prefix|>", "<fim_prefix>", "<fim-prefix>",
                                                   "<｜fim▁begin｜>", "▁<PRE>"});
  const auto suffix = find({"fim_suf", "suffix"}, {"<|fim_suffix|>", "<fim_suffix>", "<fim-suffix>",
                                                   "<｜fim▁hole｜>", "▁<SUF>"});
  const auto middle = find({"fim_mid", "middle"}, {"<|fim_middle|>", "<fim_middle>", "<fim-middle>",
                                                   "<｜fim▁end｜>", "▁<MID>"});
  if (!prefix || !suffix || !middle) return std::nullopt;
  return FimTokens{.prefix = *prefix,
                   .suffix = *suffix,
                   .middle = *middle,
                   .repository = find({"fim_rep"}, {"<|repo_name|>", "<repo_name>", "<reponame>"}),
                   .file = find({"fim_sep"}, {"<|file_sep|>", "<file_sep>", "<|file_separator|>"}),
                   .padding = find({"fim_pad"}, {"<|fim_pad|>", "<fim_pad>", "<fim-pad>"})};
}

}  // namespace ternd
