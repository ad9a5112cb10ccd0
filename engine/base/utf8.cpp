#include "engine/base/utf8.h"

#include <utf8proc.h>

#include <algorithm>

namespace ternd {
namespace {

constexpr std::string_view kReplacement = "\xEF\xBF\xBD";

// Whether further bytes could make one character of `start`. The bytes that may follow a valid
// start always include the lowest continuation byte or the highest, so only those two are tried.
bool can_become_character(const std::string& start) {
  const auto completes = [&](char filler) {
    return first_character(start + std::string(3, filler)).bytes.size() >= start.size();
  };
  return completes('\x80') || completes('\xBF');
}

}  // namespace

Character first_character(std::string_view text) {
  if (text.empty()) return {};
  const auto* bytes = reinterpret_cast<const uint8_t*>(text.data());
  if (bytes[0] < 0x80) return {bytes[0], text.substr(0, 1)};
  utf8proc_int32_t code = 0;
  const auto length = utf8proc_iterate(bytes, std::ssize(text), &code);
  return length > 0 ? Character{static_cast<char32_t>(code), text.substr(0, length)} : Character{};
}

void append_utf8(std::string& out, char32_t code) {
  if (code < 0x80) return out.push_back(static_cast<char>(code));
  uint8_t bytes[4];
  out.append(bytes, bytes + utf8proc_encode_char(static_cast<utf8proc_int32_t>(code), bytes));
}

size_t utf8_length(std::string_view text) {
  return text.size() - std::ranges::count_if(text, is_continuation_byte);
}

size_t valid_utf8_prefix(std::string_view bytes) {
  size_t length = 0;
  while (const size_t step = first_character(bytes.substr(length)).bytes.size()) length += step;
  return length;
}

bool is_valid_utf8(std::string_view bytes) { return valid_utf8_prefix(bytes) == bytes.size(); }

std::string Utf8Decoder::push(std::string_view bytes) {
  std::string text;
  for (const char byte : bytes) {
    if (unfinished() && !can_become_character(partial_ + byte)) emit(kReplacement, text);
    partial_ += byte;
    if (is_valid_utf8(partial_)) emit(partial_, text);
    if (partial_.size() == 1 && !can_become_character(partial_)) emit(kReplacement, text);
  }
  return text;
}

size_t Utf8Decoder::offset_of(std::string_view bytes) const {
  const bool breaks_off =
      unfinished() && !bytes.empty() && !can_become_character(partial_ + bytes[0]);
  return characters_ + (breaks_off ? 1 : 0);
}

void Utf8Decoder::emit(std::string_view character, std::string& text) {
  text += character;
  partial_.clear();
  ++characters_;
}

std::string to_valid_utf8(std::string_view bytes) {
  if (is_valid_utf8(bytes)) return std::string(bytes);
  Utf8Decoder decoder;
  std::string text = decoder.push(bytes);
  if (decoder.unfinished()) text += kReplacement;
  return text;
}

}  // namespace ternd
