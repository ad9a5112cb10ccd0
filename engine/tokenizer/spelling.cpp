#include "engine/tokenizer/spelling.h"

#include <array>
#include <bit>
#include <charconv>
#include <cstdint>

namespace ternd::tokenizer {
namespace {

// The printable bytes of Latin-1 keep their code point; the 68 others take 256 and up, in order.
constexpr auto kByteOfCodePoint = [] {
  std::array<int16_t, 256 + 68> table{};
  table.fill(-1);
  size_t next_spare = 256;
  for (int16_t byte = 0; byte < 256; ++byte) {
    const bool printable = (byte > ' ' && byte < 0x7f) || (byte > 0xa0 && byte != 0xad);
    table[printable ? byte : next_spare++] = byte;
  }
  return table;
}();

}  // namespace

size_t character_length(std::string_view text) {
  if (text.empty()) return 0;
  const auto lead = static_cast<uint8_t>(text[0]);
  if (lead < 0x80) return 1;
  const size_t length = std::countl_one(lead);
  if (length < 2 || length > 4 || length > text.size()) return 0;
  uint32_t code_point = lead & (0x7f >> length);
  for (size_t i = 1; i < length; ++i) {
    if ((text[i] & 0xc0) != 0x80) return 0;
    code_point = code_point << 6 | (text[i] & 0x3f);
  }
  constexpr uint32_t kFirstOfLength[] = {0, 0, 0x80, 0x800, 0x10000};
  const bool is_surrogate = code_point >= 0xd800 && code_point < 0xe000;
  return code_point < kFirstOfLength[length] || code_point > 0x10ffff || is_surrogate ? 0 : length;
}

std::string byte_level_bytes(std::string_view spelling) {
  std::string bytes;
  for (size_t i = 0; i < spelling.size(); ++i) {
    if (character_length(spelling.substr(i)) == 2) {
      const size_t code_point = (spelling[i] & 0x1f) << 6 | (spelling[i + 1] & 0x3f);
      if (code_point < kByteOfCodePoint.size() && kByteOfCodePoint[code_point] >= 0) {
        bytes += static_cast<char>(kByteOfCodePoint[code_point]);
        ++i;
        continue;
      }
    }
    bytes += spelling[i];
  }
  return bytes;
}

std::string restore_spaces(std::string_view spelling) {
  std::string bytes;
  for (size_t mark; (mark = spelling.find(kSpaceMark)) != std::string_view::npos;) {
    bytes.append(spelling.substr(0, mark)) += ' ';
    spelling.remove_prefix(mark + kSpaceMark.size());
  }
  return bytes.append(spelling);
}

std::optional<char> fallback_byte(std::string_view spelling) {
  if (spelling.size() != 6 || !spelling.starts_with("<0x") || spelling[5] != '>') {
    return std::nullopt;
  }
  uint8_t byte = 0;
  if (std::from_chars(&spelling[3], &spelling[5], byte, 16).ptr != &spelling[5]) {
    return std::nullopt;
  }
  return static_cast<char>(byte);
}

}  // namespace ternd::tokenizer
