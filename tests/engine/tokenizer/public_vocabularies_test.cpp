#include <gmock/gmock.h>

#include <iterator>
#include <sstream>
#include <tuple>

#include "engine/gguf/file.h"
#include "engine/tokenizer/tokenizer.h"
#include "tests/support/files.h"

namespace ternd::test {
namespace {

std::vector<std::string> split(const std::string& text, const std::string& terminator) {
  std::vector<std::string> parts;
  for (size_t begin = 0, end; (end = text.find(terminator, begin)) != std::string::npos;) {
    parts.push_back(text.substr(begin, end - begin));
    begin = end + terminator.size();
  }
  return parts;
}

class PublicVocabulary : public testing::TestWithParam<std::string> {};

TEST_P(PublicVocabulary, GivesLlamaCppsIdsAndTheTextBack) {
  const auto path = shared_data_path("tokenizers/ggml-vocab-" + GetParam() + ".gguf");
  if (!path) GTEST_SKIP() << "llama.cpp's vocabularies are not in ../shared/data/tokenizers";
  gguf::Metadata metadata = gguf::File::open(*path).metadata();
  metadata.set("tokenizer.ggml.normalize_nfc", false);  // llama.cpp leaves Qwen's NFC step out
  const Tokenizer tokenizer(metadata);
  const auto texts = split(read_file(path->string() + ".inp"), "\n__ggml_vocab_test__\n");
  const auto lines = split(read_file(path->string() + ".out"), "\n");
  ASSERT_GE(texts.size(), 46);
  ASSERT_EQ(texts.size(), lines.size());
  for (size_t i = 0; i < texts.size(); ++i) {
    std::istringstream line(lines[i]);
    const std::vector<Token> expected(std::istream_iterator<Token>(line), {});
    EXPECT_EQ(tokenizer.encode(texts[i], {.parse_special = false}), expected) << texts[i];
    const bool loses_case = GetParam() == "bert-bge";
    EXPECT_TRUE(loses_case || tokenizer.decode(expected) == texts[i]) << texts[i];
  }
}

// The ids are from Hugging Face's tokenizers 0.21.4, with this vocabulary and Qwen's NFC step.
TEST(QwenVocabulary, DecomposedTextGetsTheIdsOfComposedText) {
  const auto path = shared_data_path("tokenizers/ggml-vocab-qwen2.gguf");
  if (!path) GTEST_SKIP() << "llama.cpp's vocabularies are not in ../shared/data/tokenizers";
  const Tokenizer tokenizer(gguf::File::open(*path).metadata());
  EXPECT_THAT(tokenizer.encode("un cafe\u0301, \u1112\u1161\u11ab \u212b"),
              testing::ElementsAre(359, 51950, 11, 61298, 79252));
}

// llama.cpp has no vectors for these two. The figures are from b9222's llama-tokenize, given all of
// its test text, and Llama 3's vocabulary with the pre-tokenizer's name changed.
TEST(LlamaVocabulary, UnderOtherPreTokenizersGivesLlamaCppsIds) {
  const auto path = shared_data_path("tokenizers/ggml-vocab-llama-bpe.gguf");
  if (!path) GTEST_SKIP() << "llama.cpp's vocabularies are not in ../shared/data/tokenizers";
  gguf::Metadata metadata = gguf::File::open(*path).metadata();
  for (const auto& [name, count, weighted_sum] :
       {std::tuple("gpt-4o", 661, int64_t{3294467121}),
        std::tuple("pixtral", 659, int64_t{3318487431})}) {
    metadata.set("tokenizer.ggml.pre", std::string(name));
    const std::vector<Token> ids = Tokenizer(metadata).encode(read_file(path->string() + ".inp"));
    int64_t sum = 0;
    for (int64_t i = 0; i < std::ssize(ids); ++i) sum += (i + 1) * ids[i];
    EXPECT_EQ(std::ssize(ids), count) << name;
    EXPECT_EQ(sum, weighted_sum) << name;
  }
}

INSTANTIATE_TEST_SUITE_P(All, PublicVocabulary,
                         testing::Values("llama-spm", "gpt-2", "llama-bpe", "qwen2", "qwen35",
                                         "bert-bge", "deepseek-llm", "deepseek-coder", "gemma-3",
                                         "gemma-4", "gpt-oss"));

}  // namespace
}  // namespace ternd::test
