#include "server/reply/lookahead.h"

#include <algorithm>

namespace ternd {
namespace {

constexpr size_t kMaxGapBytes = 64;
constexpr size_t kMaxNameBytes = 256;

}  // namespace

bool Lookahead::take(std::string_view literal) {
  const std::string_view next = text_.substr(taken_, literal.size());
  if (next == literal) {
    taken_ += literal.size();
    return true;
  }
  ran_out_ = ran_out_ || literal.starts_with(next);
  return false;
}

bool Lookahead::take_word(std::string_view literal) {
  const size_t start = taken_;
  skip_space();
  if (take(literal)) return true;
  taken_ = start;
  return false;
}

bool Lookahead::sees_word(std::string_view literal) {
  const size_t start = taken_;
  const bool found = take_word(literal);
  taken_ = start;
  return found;
}

bool Lookahead::sees_end() {
  const size_t start = taken_;
  skip_space();
  const bool found = taken_ == text_.size();
  ran_out_ = ran_out_ || found;
  taken_ = start;
  return found;
}

std::optional<std::string_view> Lookahead::take_name(std::string_view opening, char closing) {
  const size_t start = taken_;
  if (!take_word(opening)) return std::nullopt;
  const std::optional<std::string_view> name = take_until({&closing, 1});
  if (name && take({&closing, 1})) return name;
  taken_ = start;
  return std::nullopt;
}

std::optional<std::string_view> Lookahead::take_until(std::string_view ends) {
  const std::string_view window = text_.substr(taken_, kMaxNameBytes + 1);
  const size_t end = std::min(window.find_first_of(ends), window.find('\n'));
  if (end == std::string_view::npos) {
    ran_out_ = ran_out_ || window.size() <= kMaxNameBytes;
    return std::nullopt;
  }
  taken_ += end;
  return window.substr(0, end);
}

void Lookahead::skip_space() {
  const std::string_view window = text_.substr(taken_, kMaxGapBytes);
  taken_ += std::min(window.find_first_not_of(kBlanks), window.size());
}

}  // namespace ternd
