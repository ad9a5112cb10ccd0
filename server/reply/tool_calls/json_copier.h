#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace ternd {

// Copies one JSON object as it arrives, and finds its end. It mends what can be mended without
// looking back: raw line breaks and unknown escapes in strings, and brackets left open at a tag.
class JsonCopier {
 public:
  // Appends to `json`, and returns how much of `text` it took. The first byte ever read is '{'.
  size_t read(std::string_view text, std::string& json);

  // Closes the open brackets, unless the text stopped inside a string.
  void close(std::string& json);

  bool done() const { return done_; }

 private:
  void copy_string_byte(char byte, std::string& json);

  std::string closers_;  // of the open brackets, outermost first
  bool in_string_ = false;
  bool follows_backslash_ = false;  // the backslash is not yet copied
  bool done_ = false;
};

}  // namespace ternd
