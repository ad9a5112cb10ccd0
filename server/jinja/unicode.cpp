#include "server/jinja/unicode.h"

#include <locale.h>
#include <wctype.h>

#include <algorithm>
#include <bit>
#include <span>

#include "server/jinja/budget.h"

namespace ternd::jinja {
namespace {

constexpr char32_t kReplacement = 0xFFFD;

struct CodeRange {
  char32_t first;
  char32_t last;
};

constexpr CodeRange kSpaces[] = {
    {0x09, 0x0D},     {0x1C, 0x20},     {0x85, 0x85},     {0xA0, 0xA0},     {0x1680, 0x1680},
    {0x2000, 0x200A}, {0x2028, 0x2029}, {0x202F, 0x202F}, {0x205F, 0x205F}, {0x3000, 0x3000}};
constexpr CodeRange kLineBreaks[] = {{0x0A, 0x0D}, {0x1C, 0x1E}, {0x85, 0x85}, {0x2028, 0x2029}};

// Format and private-use characters, which the C library calls printable and Python does not.
constexpr CodeRange kInvisible[] = {{0xAD, 0xAD},     {0x600, 0x605},     {0x61C, 0x61C},
                                    {0x180E, 0x180E}, {0x200B, 0x200F},   {0x202A, 0x202E},
                                    {0x2060, 0x206F}, {0xE000, 0xF8FF},   {0xFEFF, 0xFEFF},
                                    {0xFFF9, 0xFFFB}, {0xE0000, 0xE007F}, {0xF0000, 0x10FFFF}};

bool is_in(std::span<const CodeRange> sorted, char32_t code) {
  for (const CodeRange& range : sorted) {
    if (code <= range.last) return code >= range.first;
  }
  return false;
}

// The C library's tables, whatever the locale of the process.
locale_t unicode_locale() {
  static const locale_t locale = [] {
    const locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
    return utf8 ? utf8 : newlocale(LC_CTYPE_MASK, "C", nullptr);
  }();
  return locale;
}

bool is_continuation(char byte) { return (byte & 0xC0) == 0x80; }

char32_t decode(std::string_view bytes) {
  const auto lead = static_cast<unsigned char>(bytes[0]);
  const size_t ones = std::countl_one(lead);
  if (ones == 0) return bytes.size() == 1 ? lead : kReplacement;
  if (ones == 1 || ones > 4 || ones != bytes.size()) return kReplacement;
  char32_t code = lead & (0x7F >> ones);
  for (const char byte : bytes.substr(1)) code = code << 6 | (byte & 0x3F);
  return code >= 0x80 && code <= 0x10FFFF ? code : kReplacement;
}

}  // namespace

Character character_at(std::string_view text, size_t begin) {
  size_t end = begin + 1;
  while (end < text.size() && is_continuation(text[end])) ++end;
  const std::string_view bytes = text.substr(begin, end - begin);
  return {decode(bytes), bytes};
}

Character character_before(std::string_view text, size_t end) {
  size_t begin = end - 1;
  while (begin > 0 && is_continuation(text[begin])) --begin;
  const std::string_view bytes = text.substr(begin, end - begin);
  return {decode(bytes), bytes};
}

size_t count_characters(std::string_view text) {
  if (text.empty()) return 0;
  spend_on_scan(text.size());
  return text.size() - std::count_if(text.begin() + 1, text.end(), is_continuation);
}

size_t character_offset(std::string_view text, size_t index) {
  size_t offset = 0;
  while (index > 0 && offset < text.size()) {
    if (++offset == text.size() || !is_continuation(text[offset])) --index;
  }
  spend_on_scan(offset);
  return offset;
}

void append_utf8(std::string& out, char32_t code) {
  const int tail = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
  constexpr unsigned char kLeads[] = {0x00, 0xC0, 0xE0, 0xF0};
  out += static_cast<char>(kLeads[tail] | code >> 6 * tail);
  for (int i = tail - 1; i >= 0; --i) out += static_cast<char>(0x80 | (code >> 6 * i & 0x3F));
}

bool is_space(char32_t code) { return is_in(kSpaces, code); }
bool is_line_break(char32_t code) { return is_in(kLineBreaks, code); }
bool is_letter(char32_t code) { return iswalpha_l(code, unicode_locale()); }
bool is_upper(char32_t code) { return iswupper_l(code, unicode_locale()); }
bool is_lower(char32_t code) { return iswlower_l(code, unicode_locale()); }
char32_t to_upper(char32_t code) { return towupper_l(code, unicode_locale()); }
char32_t to_lower(char32_t code) { return towlower_l(code, unicode_locale()); }

bool is_printable(char32_t code) {
  if (code < 0x7F) return code >= ' ';
  return iswprint_l(code, unicode_locale()) && !is_space(code) && !is_in(kInvisible, code);
}

std::string_view without_leading_space(std::string_view text) {
  while (!text.empty()) {
    const Character first = character_at(text, 0);
    spend_on_scan(first.bytes.size());
    if (!is_space(first.code)) break;
    text.remove_prefix(first.bytes.size());
  }
  return text;
}

std::string_view without_trailing_space(std::string_view text) {
  while (!text.empty()) {
    const Character last = character_before(text, text.size());
    spend_on_scan(last.bytes.size());
    if (!is_space(last.code)) break;
    text.remove_suffix(last.bytes.size());
  }
  return text;
}

}  // namespace ternd::jinja
