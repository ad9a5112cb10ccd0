#include "engine/base/utf8.h"

namespace ternd {
namespace {

constexpr std::string_view kReplacement = "\xEF\xBF\xBD";

// 0 for a byte that starts no character.
size_t character_size(unsigned char lead) {
  if (lead < 0x80) return 1;
  if (lead < 0xC2) return 0;
  if (lead < 0xE0) return 2;
  if (lead < 0xF0) return 3;
  return lead < 0xF5 ? 4 : 0;
}

bool continues(std::string_view partial, unsigned char byte) {
  if (byte < 0x80 || byte > 0xBF) return false;
  if (partial.size() > 1) return true;
  switch (static_cast<unsigned char>(partial.front())) {
    case 0xE0: return byte >= 0xA0;  // below: overlong
    case 0xED: return byte < 0xA0;   // above: surrogates
    case 0xF0: return byte >= 0x90;  // below: overlong
    case 0xF4: return byte < 0x90;   // above: past U+10FFFF
    default: return true;
  }
}

}  // namespace

std::string Utf8Decoder::push(std::string_view bytes) {
  std::string text;
  for (const char byte : bytes) {
    if (unfinished() && !continues(partial_, byte)) emit(kReplacement, text);
    partial_ += byte;
    const size_t size = character_size(partial_.front());
    if (size == 0) {
      emit(kReplacement, text);
    } else if (size == partial_.size()) {
      emit(partial_, text);
    }
  }
  return text;
}

size_t Utf8Decoder::offset_of(std::string_view bytes) const {
  const bool breaks_off = unfinished() && !bytes.empty() && !continues(partial_, bytes.front());
  return characters_ + (breaks_off ? 1 : 0);
}

void Utf8Decoder::emit(std::string_view character, std::string& text) {
  text += character;
  partial_.clear();
  ++characters_;
}

std::string to_valid_utf8(std::string_view bytes) {
  Utf8Decoder decoder;
  std::string text = decoder.push(bytes);
  if (decoder.unfinished()) text += kReplacement;
  return text;
}

bool is_valid_utf8(std::string_view bytes) { return to_valid_utf8(bytes) == bytes; }

}  // namespace ternd
