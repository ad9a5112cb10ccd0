#include "server/base/c_library.h"

#include <windows.h>

#include <array>
#include <ctime>
#include <vector>

#include "server/base/windows/console.h"

namespace ternd {

// Knuth, Morris and Pratt's search.
size_t find_in_linear_time(std::string_view text, std::string_view part) {
  constexpr size_t kShortPart = 16;
  if (part.size() <= kShortPart || part.size() > text.size()) return text.find(part);
  std::vector<size_t> borders(part.size() + 1);  // of each start of `part`, by its length
  const auto extend = [&](size_t matched, char next) {
    while (matched > 0 && part[matched] != next) matched = borders[matched];
    return part[matched] == next ? matched + 1 : 0;
  };
  for (size_t at = 1; at < part.size(); ++at) borders[at + 1] = extend(borders[at], part[at]);
  for (size_t at = 0, matched = 0; at < text.size(); ++at) {
    matched = extend(matched, text[at]);
    if (matched == part.size()) return at + 1 - matched;
  }
  return std::string_view::npos;
}

// Microsoft's strftime writes %#d for glibc's %-d, and gives nothing at all for a pattern with a
// field that it does not know. So it is given one field at a time.
size_t format_local_time(std::span<char> buffer, std::string_view pattern, int64_t seconds) {
  constexpr std::string_view kKnownFields = "aAbBcCdDeFgGhHIjmMnprRStTuUVwWxXyYzZ%";
  const std::time_t time = seconds;
  std::tm local{};
  if (localtime_s(&local, &time) != 0) return 0;
  std::string text;
  for (size_t at = 0; at < pattern.size(); ++at) {
    const bool is_unpadded = pattern.substr(at).starts_with("%-");
    const size_t letter = at + (is_unpadded ? 2 : 1);
    if (pattern[at] != '%' || letter >= pattern.size() ||
        kKnownFields.find(pattern[letter]) == kKnownFields.npos) {
      text += pattern[at];
      continue;
    }
    const std::string field = std::string(is_unpadded ? "%#" : "%") + pattern[letter];
    std::array<char, 128> value{};
    text.append(value.data(), std::strftime(value.data(), value.size(), field.c_str(), &local));
    at = letter;
  }
  return text.size() < buffer.size() ? text.copy(buffer.data(), buffer.size()) : 0;
}

// The program's own code page is UTF-8, so the system's is looked up.
std::string from_legacy_encoding(std::string_view text) {
  DWORD code_page = 0;
  GetLocaleInfoW(LOCALE_SYSTEM_DEFAULT, LOCALE_IDEFAULTANSICODEPAGE | LOCALE_RETURN_NUMBER,
                 reinterpret_cast<wchar_t*>(&code_page), sizeof code_page / sizeof(wchar_t));
  const int size = static_cast<int>(text.size());
  std::wstring units(size, L'\0');
  units.resize(
      MultiByteToWideChar(code_page, MB_ERR_INVALID_CHARS, text.data(), size, units.data(), size));
  return units.empty() ? std::string(text) : win32::to_utf8(units);
}

}  // namespace ternd
