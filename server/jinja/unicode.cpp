#include "server/jinja/unicode.h"

#include <utf8proc.h>

#include "server/jinja/budget.h"

namespace ternd::jinja {
namespace {

// `bytes` are one byte and the continuation bytes after it.
Character decode(std::string_view bytes) {
  const auto lead = static_cast<unsigned char>(bytes[0]);
  if (lead < 0x80 && bytes.size() == 1) return {lead, bytes};  // most text needs no call
  const Character first = first_character(bytes);
  return {first.bytes.size() == bytes.size() ? first.code : U'\uFFFD', bytes};
}

const utf8proc_property_t& properties_of(char32_t code) {
  return *utf8proc_get_property(static_cast<utf8proc_int32_t>(code));
}

// Whether the general category is one of those from `first` to `last`, in utf8proc's order.
bool has_category(char32_t code, utf8proc_category_t first, utf8proc_category_t last) {
  const int category = properties_of(code).category;
  return category >= first && category <= last;
}

}  // namespace

Character character_at(std::string_view text, size_t begin) {
  size_t end = begin + 1;
  while (end < text.size() && is_continuation_byte(text[end])) ++end;
  return decode(text.substr(begin, end - begin));
}

Character character_before(std::string_view text, size_t end) {
  size_t begin = end - 1;
  while (begin > 0 && is_continuation_byte(text[begin])) --begin;
  return decode(text.substr(begin, end - begin));
}

size_t count_characters(std::string_view text) {
  if (text.empty()) return 0;
  spend_on_scan(text.size());
  return 1 + utf8_length(text.substr(1));
}

size_t character_offset(std::string_view text, size_t index) {
  size_t offset = 0;
  while (index > 0 && offset < text.size()) {
    if (++offset == text.size() || !is_continuation_byte(text[offset])) --index;
  }
  spend_on_scan(offset);
  return offset;
}

bool is_space(char32_t code) {
  const utf8proc_property_t& properties = properties_of(code);
  const int direction = properties.bidi_class;
  return properties.category == UTF8PROC_CATEGORY_ZS || direction == UTF8PROC_BIDI_CLASS_WS ||
         direction == UTF8PROC_BIDI_CLASS_B || direction == UTF8PROC_BIDI_CLASS_S;
}

bool is_line_break(char32_t code) {
  return (code >= '\n' && code <= '\r') || (code >= 0x1C && code <= 0x1E) || code == 0x85 ||
         code == 0x2028 || code == 0x2029;
}

bool is_printable(char32_t code) {
  return code == ' ' || has_category(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_SO);
}

bool is_letter(char32_t code) {
  return has_category(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LO);
}

bool is_mark(char32_t code) {
  return has_category(code, UTF8PROC_CATEGORY_MN, UTF8PROC_CATEGORY_ME);
}

bool is_letter_or_number(char32_t code) {
  return is_letter(code) || has_category(code, UTF8PROC_CATEGORY_ND, UTF8PROC_CATEGORY_NO);
}

bool is_upper(char32_t code) {
  return properties_of(code).category == UTF8PROC_CATEGORY_LU || utf8proc_isupper(code);
}

bool is_lower(char32_t code) {
  return properties_of(code).category == UTF8PROC_CATEGORY_LL || utf8proc_islower(code);
}

char32_t to_upper(char32_t code) { return utf8proc_toupper(code); }
char32_t to_lower(char32_t code) { return utf8proc_tolower(code); }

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
