#include "engine/tokenizer/spelling.h"

#include <array>
#include <cstdint>

#include "engine/base/digits.h"
#include "engine/base/utf8.h"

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

std::string byte_level_bytes(std::string_view spelling) {
  std::string bytes;
  while (!spelling.empty()) {
    const auto [code, character] = first_character(spelling);
    const bool is_mapped = code < kByteOfCodePoint.size() && kByteOfCodePoint[code] >= 0;
    bytes += is_mapped ? static_cast<char>(kByteOfCodePoint[code]) : spelling[0];
    spelling.remove_prefix(is_mapped ? character.size() : 1);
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
  return read_digits<uint8_t>(spelling.substr(3, 2), 16);
}

}  // namespace ternd::tokenizer
