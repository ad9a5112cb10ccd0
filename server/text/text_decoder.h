#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "engine/tokenizer/tokenizer.h"
#include "server/text/stop_matcher.h"
#include "server/text/utf8.h"

namespace ternd {

// The bytes that a generated token adds to the text: none for a control token or an end token.
std::string_view generated_bytes(const Tokenizer& tokenizer, Token token);

// Turns the tokens of one generation into valid UTF-8, as soon as each part of it is decided.
class TextDecoder {
 public:
  // Keeps `tokenizer`. Stop strings are valid UTF-8. A control token that spells one of `tags` is
  // text like any other.
  explicit TextDecoder(const Tokenizer& tokenizer, std::span<const std::string> stops = {},
                       std::vector<std::string_view> tags = {})
      : tokenizer_(&tokenizer), tags_(std::move(tags)), stops_(stops) {}

  // The text that this token decides, which may be none.
  std::string push(Token token);

  // After the last token: the text that was held back. An unfinished character is dropped.
  std::string finish() { return stops_.finish(); }

  // Whether a stop string is complete. No text follows it.
  bool stopped() const { return stops_.stopped(); }

  // The stop string that is complete, if one is.
  std::string_view stop() const { return stops_.stop(); }

  // Where the text of `token` would begin if it were pushed next, in characters.
  size_t offset_of(Token token) const { return utf8_.offset_of(bytes_of(token)); }

 private:
  std::string_view bytes_of(Token token) const;

  const Tokenizer* tokenizer_;
  std::vector<std::string_view> tags_;
  Utf8Decoder utf8_;
  StopMatcher stops_;
};

}  // namespace ternd
