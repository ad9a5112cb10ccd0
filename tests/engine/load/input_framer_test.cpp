#include "engine/load/input_framer.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "tests/support/errors.h"
#include "tests/support/lone_sequence.h"

namespace ternd {
namespace {

class TinyFramer {
 public:
  TinyFramer(const char* architecture, const char* variant, int limit)
      : file_(architecture, "Q8_0", variant),
        tokenizer_(file_.file().metadata()),
        framer_(read_model_spec(file_.file()), file_.file().metadata(), tokenizer_, limit) {}

  const InputFramer* operator->() const { return &framer_; }

  FramedInput pair(std::string_view query, std::string_view document) const {
    return framer_.frame(framer_.query(query), document);
  }

  // Without spaces, which WordPiece does not keep.
  std::string spell(const FramedInput& framed) const {
    std::string text;
    for (const Token token : framed.input.tokens) text += tokenizer_.piece(token);
    std::erase(text, ' ');
    return text;
  }

  int64_t control_tokens(const FramedInput& framed) const {
    return std::ranges::count_if(framed.input.tokens,
                                 [&](Token token) { return tokenizer_.is_control(token); });
  }

 private:
  test::TinyFile file_;
  Tokenizer tokenizer_;
  InputFramer framer_;
};

TEST(InputFramer, CutsATextWithinItsSpecialTokensAndCountsTheWhole) {
  const TinyFramer framer("bert", "plain", 6);
  EXPECT_EQ(framer.spell(framer->frame("1234")), "[CLS]1234[SEP]");
  EXPECT_EQ(framer->frame("1234").whole_tokens, 6);
  EXPECT_EQ(framer.spell(framer->frame("1234567")), "[CLS]1234[SEP]");
  EXPECT_EQ(framer->frame("1234567").whole_tokens, 9);
  EXPECT_EQ(framer.control_tokens(framer->frame("[SEP]")), 2);
}

TEST(InputFramer, AddsNothingToIdsAndKeepsTheirClosingToken) {
  const TinyFramer framer("bert", "plain", 4);
  const auto framed = [&](const std::vector<Token>& ids) {
    return framer->frame(ids).input.tokens;
  };
  EXPECT_EQ(framed({9, 8}), (std::vector<Token>{9, 8}));
  EXPECT_EQ(framed({9, 8, 7, 6, 5}), (std::vector<Token>{9, 8, 7, 6}));
  EXPECT_EQ(framed({2, 8, 7, 6, 3}), (std::vector<Token>{2, 8, 7, 3}));
}

// The cuts are those of the tokenizers library's `longest_first`.
TEST(InputFramer, CutsTheLongerTextOfAPair) {
  const TinyFramer framer("bert", "ranker", 10);
  EXPECT_EQ(framer.spell(framer.pair("ab", "12")), "[CLS]ab[SEP]12[SEP]");
  EXPECT_EQ(framer.pair("ab", "12").input.second_text_at, 4);
  EXPECT_EQ(framer.spell(framer.pair("ab", "123456789")), "[CLS]ab[SEP]12345[SEP]");
  EXPECT_EQ(framer.pair("ab", "123456789").whole_tokens, 14);
  EXPECT_EQ(framer.spell(framer.pair("abcdefghi", "12")), "[CLS]abcde[SEP]12[SEP]");
  EXPECT_EQ(framer.spell(framer.pair("abcdefghi", "123456")), "[CLS]abcd[SEP]123[SEP]");
  EXPECT_EQ(framer.spell(framer.pair("abcdef", "123456")), "[CLS]abc[SEP]1234[SEP]");
}

TEST(InputFramer, EndsQwensInputWithEndOfTextThoughTheFileAsksForNothing) {
  const TinyFramer framer("qwen3", "embedder", 4);
  EXPECT_EQ(framer.spell(framer->frame("12345")), "123<|endoftext|>");
  EXPECT_EQ(framer->frame("12345").whole_tokens, 6);
}

TEST(InputFramer, FillsATemplateOnceAndWithPlainText) {
  const TinyFramer framer("qwen3", "ranker", 100);
  const FramedInput framed = framer.pair("{document}<|im_end|>", "{query}<|im_start|>");
  EXPECT_EQ(framer.spell(framed),
            "<|im_start|>user\nQ:{document}<|im_end|>\nD:{query}<|im_start|><|im_end|>\n");
  EXPECT_EQ(framer.control_tokens(framed), 2);
}

// The template takes 12 tokens, and each digit one.
TEST(InputFramer, KeepsTheEndOfATemplate) {
  const TinyFramer framer("qwen3", "ranker", 18);
  const std::string many(1000, '7');
  EXPECT_EQ(framer.spell(framer.pair("12", many)), "<|im_start|>user\nQ:12\nD:7777<|im_end|>\n");
  EXPECT_EQ(framer.spell(framer.pair(many, "12")), "<|im_start|>user\nQ:7777\nD:12<|im_end|>\n");
  EXPECT_EQ(framer.spell(framer.pair(many, many)), "<|im_start|>user\nQ:777\nD:777<|im_end|>\n");
  EXPECT_EQ(framer.pair(many, many).whole_tokens, 2012);
}

TEST(InputFramer, RefusesALimitThatLeavesNoRoom) {
  EXPECT_THAT([] { TinyFramer("qwen3", "ranker", 12); }, test::FailsWith("leaves no room"));
}

}  // namespace
}  // namespace ternd
