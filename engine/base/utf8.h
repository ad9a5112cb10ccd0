#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace ternd {

// Bytes [begin, end) of a text.
struct ByteRange {
  size_t begin = 0;
  size_t end = 0;
};

struct Character {
  char32_t code = 0;
  std::string_view bytes;
};

// The character that starts `text`. Its `bytes` are empty if no valid character does.
Character first_character(std::string_view text);

void append_utf8(std::string& out, char32_t code);

// Whether `byte` can only be the second, third or fourth of a character.
inline bool is_continuation_byte(char byte) { return (byte & 0xC0) == 0x80; }

// The number of characters in valid UTF-8.
size_t utf8_length(std::string_view text);

// The number of bytes at the start of `bytes` that are valid UTF-8.
size_t valid_utf8_prefix(std::string_view bytes);

bool is_valid_utf8(std::string_view bytes);

// Turns a stream of bytes into valid UTF-8, the same however the stream is split. Each maximal
// invalid subpart becomes U+FFFD, as section 3.9 of the Unicode standard recommends.
class Utf8Decoder {
 public:
  // Returns the characters that these bytes complete.
  std::string push(std::string_view bytes);

  // Whether the bytes so far end inside a character.
  bool unfinished() const { return !partial_.empty(); }

  // The index of the character that `bytes` would start or continue, if they were pushed next.
  size_t offset_of(std::string_view bytes) const;

 private:
  void emit(std::string_view character, std::string& text);

  std::string partial_;
  size_t characters_ = 0;
};

// Decodes a whole text as Utf8Decoder does, and replaces an unfinished last character too.
std::string to_valid_utf8(std::string_view bytes);

}  // namespace ternd
