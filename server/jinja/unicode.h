#pragma once

#include <cstddef>
#include <string_view>

#include "engine/base/utf8.h"

// Python's view of a string, over UTF-8. A character is one byte and the continuation bytes after
// it, so any bytes divide the same way from either end; a malformed one reads as U+FFFD.
namespace ternd::jinja {

Character character_at(std::string_view text, size_t begin);
Character character_before(std::string_view text, size_t end);
size_t count_characters(std::string_view text);

// Where the character numbered `index` begins, or the size of the text if there are fewer.
size_t character_offset(std::string_view text, size_t index);

bool is_space(char32_t code);
bool is_line_break(char32_t code);
bool is_letter(char32_t code);
bool is_mark(char32_t code);  // such as an accent that combines with a letter
inline bool is_digit(char32_t code) { return code >= '0' && code <= '9'; }
bool is_letter_or_number(char32_t code);
bool is_upper(char32_t code);
bool is_lower(char32_t code);
bool is_printable(char32_t code);
char32_t to_upper(char32_t code);
char32_t to_lower(char32_t code);

std::string_view without_leading_space(std::string_view text);
std::string_view without_trailing_space(std::string_view text);

}  // namespace ternd::jinja
