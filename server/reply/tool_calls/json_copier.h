#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "server/reply/lookahead.h"

namespace ternd {

inline constexpr std::string_view kCodeFence = "```";

// Copies one JSON object or array as it arrives, and finds its end. It mends what can be mended
// without looking back: raw line breaks and unknown escapes in strings, Python's quotes and
// constants, keys without quotes, a comma too many, and brackets left open at a tag or a fence.
class JsonCopier {
 public:
  // A string may also lie between two of `quote`, with no escapes. Keeps a reference to it.
  explicit JsonCopier(std::string_view quote = {}) : own_quote_(quote) {}

  // Appends to `json`, and returns how much of `text` it took. The first byte ever read is an
  // opening bracket.
  size_t read(std::string_view text, Rest rest, std::string& json);

  // Closes the open brackets, unless the text stopped inside a string. After a comma more was to
  // come, so the result is then not JSON.
  void close(std::string& json);

  bool done() const { return done_; }

 private:
  enum class Quote { kNone, kDouble, kSingle, kOwn };

  void copy_byte(char byte, std::string& json);
  void copy_string_byte(char byte, std::string& json);
  void copy_escape(char byte, std::string& json) const;
  bool joins_word(char byte) const;
  void end_word(bool is_key, std::string& json);
  void toggle_string(Quote quote, std::string& json);
  bool expects_key() const;

  std::string_view own_quote_;
  std::string closers_;  // of the open brackets, outermost first
  Quote quote_ = Quote::kNone;
  char previous_ = 0;               // the last byte outside a string, other than white space
  std::string comma_;               // with the white space after it; held until a value follows
  std::string word_;                // a bare key or a constant, held until it ends
  bool follows_backslash_ = false;  // the backslash is not yet copied
  bool done_ = false;
};

}  // namespace ternd
