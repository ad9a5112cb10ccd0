#include "engine/base/quote.h"

#include <fmt/core.h>

#include "engine/base/utf8.h"

namespace ternd {

std::string excerpt(std::string_view text, size_t max_bytes) {
  size_t kept = std::min(text.size(), max_bytes);
  while (kept > 0 && kept < text.size() && is_continuation_byte(text[kept])) --kept;
  std::string line;
  for (const char c : text.substr(0, kept)) {
    const auto byte = static_cast<unsigned char>(c);
    if (c == '\n') {
      line += "\\n";
    } else if (byte < 0x20 || byte == 0x7f) {
      line += fmt::format("\\x{:02x}", byte);
    } else {
      line += c;
    }
  }
  return kept < text.size() ? line + "..." : line;
}

std::string quote(std::string_view text) { return "'" + excerpt(text) + "'"; }

}  // namespace ternd
