#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace ternd {

// Turns a stream of bytes into valid UTF-8, the same however the stream is split. Each maximal
// invalid subpart becomes U+FFFD, as section 3.9 of the Unicode standard recommends.
class Utf8Decoder {
 public:
  // The characters that these bytes complete.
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

// For a whole text: an unfinished last character is replaced too.
std::string to_valid_utf8(std::string_view bytes);

bool is_valid_utf8(std::string_view bytes);

}  // namespace ternd
