#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>

#include "engine/base/utf8.h"
#include "engine/tokenizer/tokenizer.h"

namespace ternd {

// The bytes that a generated token adds to the text: none for an end token, and for most control
// tokens.
std::string_view generated_bytes(const Tokenizer& tokenizer, Token token);

// Turns the tokens of one generation into valid UTF-8, as soon as each part of it is decided.
class TextDecoder {
 public:
  // Keeps `tokenizer`. A control token that is part of `markup` is text like any other.
  explicit TextDecoder(const Tokenizer& tokenizer, std::string markup = {})
      : tokenizer_(&tokenizer), markup_(std::move(markup)) {}

  // Returns the text that this token completes, which may be none. A character that the reply's
  // last token leaves unfinished is dropped.
  std::string push(Token token) { return utf8_.push(bytes_of(token)); }

  // Where the text of `token` would begin if it were pushed next, in characters.
  size_t offset_of(Token token) const { return utf8_.offset_of(bytes_of(token)); }

 private:
  std::string_view bytes_of(Token token) const;

  const Tokenizer* tokenizer_;
  std::string markup_;
  Utf8Decoder utf8_;
};

}  // namespace ternd
