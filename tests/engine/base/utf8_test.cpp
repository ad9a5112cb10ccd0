#include "engine/base/utf8.h"

#include <gtest/gtest.h>

#include <string>

namespace ternd {
namespace {

struct Example {
  std::string_view bytes;
  std::string_view text;
};

// The invalid ones are tables 3-8 to 3-11 of the Unicode standard.
constexpr Example kExamples[] = {
    {"aé€😀\U0010FFFF\uD7FF", "aé€😀\U0010FFFF\uD7FF"},
    {"\xC0\xAF\xE0\x80\xBF\xF0\x81\x82\x41", "��������A"},
    {"\xED\xA0\x80\xED\xBF\xBF\xED\xAF\x41", "��������A"},
    {"\xF4\x91\x92\x93\xFF\x41\x80\xBF\x42", "�����A��B"},
    {"\xE1\x80\xE2\xF0\x91\x92\xF1\xBF\x41", "����A"},
};

TEST(Utf8Decoder, GivesTheSameTextHoweverTheBytesAreSplit) {
  for (const Example& example : kExamples) {
    for (unsigned cuts = 0; cuts < 1U << 12; ++cuts) {
      Utf8Decoder decoder;
      std::string text;
      size_t begin = 0;
      for (size_t end = 1; end <= example.bytes.size(); ++end) {
        if (end < example.bytes.size() && (cuts >> (end - 1) & 1) == 0) continue;
        text += decoder.push(example.bytes.substr(begin, end - begin));
        begin = end;
      }
      ASSERT_EQ(text, example.text) << cuts;
    }
  }
}

TEST(Utf8Decoder, HoldsBackAnUnfinishedCharacter) {
  Utf8Decoder decoder;
  EXPECT_EQ(decoder.push("é\xF0\x9F"), "é");
  EXPECT_EQ(decoder.push("\x98"), "");
  EXPECT_TRUE(decoder.unfinished());
  EXPECT_EQ(decoder.offset_of("\x80"), 1);
  EXPECT_EQ(decoder.offset_of("a"), 2);
  EXPECT_EQ(decoder.push("\x80"), "😀");
  EXPECT_EQ(decoder.offset_of("a"), 2);
}

TEST(Utf8, AWholeTextMayNotEndInsideACharacter) {
  EXPECT_EQ(to_valid_utf8("a\xE2\x82"), "a�");
  EXPECT_FALSE(is_valid_utf8("a\xE2\x82"));
  EXPECT_TRUE(is_valid_utf8("a€�"));
}

}  // namespace
}  // namespace ternd
