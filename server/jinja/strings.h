#pragma once

#include <cstdint>
#include <string_view>

#include "server/jinja/value.h"

// The algorithms that filters, methods and operators share, with the meaning they have in Python.
namespace ternd::jinja {

enum class Side { kLeft, kRight, kBoth };

// These return a byte offset, or npos.
size_t find_first(std::string_view text, std::string_view part, size_t from = 0);
size_t find_last(std::string_view text, std::string_view part);

// Without `characters` or `separator`, these act on white space. A negative limit means no limit.
Text strip(const Text& text, const Text* characters, Side side);
Values split(const Text& text, const Text* separator, int64_t limit);
Values split_from_right(const Text& text, const Text* separator, int64_t limit);
Text replace(const Text& text, const Text& old_part, const Text& new_part, int64_t limit);

Values split_lines(const Text& text, bool keep_ends);
Values split_characters(const Text& text);
Text join(const Values& strings, const Text& separator);
Text repeat(const Text& text, int64_t times);

// Adds `fill` on the given side until there are `width` characters.
Text pad(const Text& text, int64_t width, const Text& fill, Side side);

Text upper(const Text& text);
Text lower(const Text& text);
Text swap_case(const Text& text);
Text capitalize(const Text& text);

// Upper case at the start and after each character that ends a word; lower case elsewhere.
Text title(const Text& text, bool (*ends_word)(char32_t));

bool any_character(std::string_view text, bool (*predicate)(char32_t));
bool is_all_upper(std::string_view text);
bool is_all_lower(std::string_view text);

Text escape_html(const Text& text);

}  // namespace ternd::jinja
