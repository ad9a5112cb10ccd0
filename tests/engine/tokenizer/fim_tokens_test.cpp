#include "engine/tokenizer/fim_tokens.h"

#include <gtest/gtest.h>

namespace ternd::test {
namespace {

TEST(FimTokens, AValidKeyBeatsASpellingAndAllThreeMarkersAreNeeded) {
  gguf::Metadata metadata;
  metadata.set("tokenizer.ggml.tokens",
               std::vector<std::string>{"a", "b", "<fim_prefix>", "<fim_suffix>", "<file_sep>"});
  EXPECT_FALSE(find_fim_tokens(metadata));

  metadata.set("tokenizer.ggml.fim_pre_token_id", uint32_t{0});
  metadata.set("tokenizer.ggml.fim_suf_token_id", UINT32_MAX);
  metadata.set("tokenizer.ggml.middle_token_id", uint32_t{1});
  const FimTokens fim = find_fim_tokens(metadata).value();
  EXPECT_EQ(std::tuple(fim.prefix, fim.suffix, fim.middle), std::tuple(0, 3, 1));
  EXPECT_EQ(fim.file, 4);
  EXPECT_FALSE(fim.repository);
}

}  // namespace
}  // namespace ternd::test
