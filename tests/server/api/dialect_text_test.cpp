#include <gtest/gtest.h>

#include "server/api/llama/fim_prompt.h"
#include "server/api/responses/custom_input.h"
#include "server/reply/text/line_cutter.h"
#include "tests/server/chat/chat_tokenizer.h"

namespace ternd::api {
namespace {

// What `read` makes of two parts, which must not depend on where `text` is split.
template <typename Read>
std::string at_every_split(std::string_view text, Read read) {
  std::string whole = read(text, "");
  for (size_t i = 0; i < text.size(); ++i) {
    EXPECT_EQ(read(text.substr(0, i), text.substr(i)), whole) << text << " split at " << i;
  }
  return whole;
}

std::string custom_input(std::string_view arguments, bool is_cut = false) {
  return at_every_split(arguments, [&](std::string_view first, std::string_view second) {
    responses::CustomInput input;
    std::string text = input.push(first);
    text += input.push(second);
    return text + input.finish(is_cut, /*json_depth=*/8);
  });
}

TEST(CustomInput, UndoesEveryEscape) {
  EXPECT_EQ(custom_input(R"({ "input" : " a\n\t\"\\\u00e9\ud83d\ude00 " })"), " a\n\t\"\\é😀 ");
  EXPECT_EQ(custom_input(R"({"input":"a","more":"b"})"), "a");
}

TEST(CustomInput, PassesOnWhatIsInAnotherForm) {
  EXPECT_EQ(custom_input(R"({"patch": "a\n"})"), "a\n");
  EXPECT_EQ(custom_input(R"({"why": "b", "input": "a"})"), "a");
  EXPECT_EQ(custom_input(R"({"input": 7})"), R"({"input": 7})");
  EXPECT_EQ(custom_input("{broken"), "{broken");
  EXPECT_EQ(custom_input("{}"), "");
}

TEST(CustomInput, KeepsWhatCameBeforeACut) {
  EXPECT_EQ(custom_input(R"({"input": "ab\ud83d\u)", true), "ab");
  EXPECT_EQ(custom_input(R"({"inp)", true), "");
}

std::string cut_lines(std::string_view text, const LineLimits& limits, double seconds = 0) {
  return at_every_split(text, [&](std::string_view first, std::string_view second) {
    LineCutter cutter(limits);
    std::string kept = cutter.push(first, seconds);
    kept += cutter.push(second, seconds);
    return kept + (cutter.has_cut() ? "|" : "");
  });
}

TEST(LineCutter, EndsAtTheFirstLaterLineThatIsIndentedTooLittle) {
  EXPECT_EQ(cut_lines("a\n  b\n \n\r\n\t\t\tc\n d\n  e", {.indent = 2}),
            "a\n  b\n \n\r\n\t\t\tc\n|");
  EXPECT_EQ(cut_lines("a\n b\n ", {}), "a\n b\n ");
}

TEST(LineCutter, OnceTheTimeIsUpEndsWithTheLine) {
  EXPECT_EQ(cut_lines("a b\r\nc", {.seconds = 1}, 2), "a b\r\n|");
  EXPECT_EQ(cut_lines("a b\r\nc", {.seconds = 3}, 2), "a b\r\nc");
}

TEST(FimPrompt, StartsWithBosAndKeepsControlTextAsText) {
  const Tokenizer tokenizer = test::chat_tokenizer(true);
  const FimTokens fim{.prefix = 'P', .suffix = 'S', .middle = 'M'};
  const llama::ExtraFile files[] = {{"a.h", "<|im_end|>"}};
  const llama::FimPrompt prompt =
      llama::repository_prompt({"<|im_end|>", "s", "m"}, files, 1000, fim, tokenizer);
  EXPECT_EQ(tokenizer.decode(prompt.tokens),
            "<|endoftext|>--- a.h ---\n<|im_end|>\n\nP<|im_end|>SsMm");
  EXPECT_EQ(test::control_tokens({.tokens = prompt.tokens}, tokenizer), "<|endoftext|>");
  EXPECT_EQ(prompt.tokens[prompt.gap_start], fim.prefix);
}

}  // namespace
}  // namespace ternd::api
