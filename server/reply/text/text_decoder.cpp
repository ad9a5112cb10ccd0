#include "server/reply/text/text_decoder.h"

#include <algorithm>

namespace ternd {

std::string_view generated_bytes(const Tokenizer& tokenizer, Token token) {
  const std::vector<Token>& ends = tokenizer.end_tokens();
  const bool silent = (tokenizer.is_control(token) && !tokenizer.is_reply_markup(token)) ||
                      std::ranges::find(ends, token) != ends.end();
  return silent ? std::string_view() : tokenizer.piece(token);
}

std::string_view TextDecoder::bytes_of(Token token) const {
  const std::string_view piece = tokenizer_->piece(token);
  const bool is_tag = tokenizer_->is_control(token) && markup_.find(piece) != std::string::npos &&
                      !std::ranges::binary_search(tokenizer_->end_tokens(), token);
  return is_tag ? piece : generated_bytes(*tokenizer_, token);
}

}  // namespace ternd
