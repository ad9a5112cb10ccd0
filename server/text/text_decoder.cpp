#include "server/text/text_decoder.h"

#include <algorithm>

namespace ternd {

std::string_view generated_bytes(const Tokenizer& tokenizer, Token token) {
  const std::vector<Token>& ends = tokenizer.end_tokens();
  const bool silent = tokenizer.is_control(token) || std::ranges::find(ends, token) != ends.end();
  return silent ? std::string_view() : tokenizer.piece(token);
}

std::string TextDecoder::push(Token token) {
  return stops_.push(utf8_.push(generated_bytes(*tokenizer_, token)));
}

}  // namespace ternd
