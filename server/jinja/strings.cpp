#include "server/jinja/strings.h"

#include <algorithm>

#include "engine/base/error.h"
#include "server/base/c_library.h"

namespace ternd::jinja {
namespace {

void append_upper(Character character, std::string& out) {
  if (character.code == U'ß') {
    out += "SS";
  } else {
    append_utf8(out, to_upper(character.code));
  }
}

void append_lower(Character character, std::string& out) {
  append_utf8(out, to_lower(character.code));
}

Text rewritten(const Text& text, const Text::Rewrite& rewrite) {
  Text result;
  result.append_rewritten(text, rewrite);
  return result;
}

size_t skip_space(std::string_view text, size_t at) {
  return text.size() - without_leading_space(text.substr(at)).size();
}

Values split_words(const Text& text, int64_t limit) {
  const std::string_view bytes = text.view();
  spend(bytes.size() / 4);
  Values words;
  for (size_t begin = skip_space(bytes, 0); begin < bytes.size();) {
    size_t end = std::ssize(words) == limit ? bytes.size() : begin;
    while (end < bytes.size()) {
      const Character next = character_at(bytes, end);
      if (is_space(next.code)) break;
      end += next.bytes.size();
    }
    words.push_back(text.slice(begin, end));
    begin = skip_space(bytes, end);
  }
  return words;
}

Values last_words_first(const Text& text, int64_t limit) {
  const std::string_view bytes = text.view();
  spend(bytes.size() / 4);
  Values words;
  for (size_t end = without_trailing_space(bytes).size(); end > 0;) {
    size_t begin = std::ssize(words) == limit ? 0 : end;
    while (begin > 0) {
      const Character previous = character_before(bytes, begin);
      if (is_space(previous.code)) break;
      begin -= previous.bytes.size();
    }
    words.push_back(text.slice(begin, end));
    end = without_trailing_space(bytes.substr(0, begin)).size();
  }
  return words;
}

Values last_parts_first(const Text& text, std::string_view separator, int64_t limit) {
  Values parts;
  size_t end = text.size();
  while (std::ssize(parts) != limit) {
    const size_t found = find_last(text.view().substr(0, end), separator);
    if (found == std::string::npos) break;
    parts.push_back(text.slice(found + separator.size(), end));
    end = found;
  }
  parts.push_back(text.slice(0, end));
  return parts;
}

}  // namespace

size_t find_first(std::string_view text, std::string_view part, size_t from) {
  if (from > text.size()) return std::string::npos;
  if (part.empty()) return from;
  const size_t offset = find_in_linear_time(text.substr(from), part);
  const bool found = offset != std::string::npos;
  const size_t end = found ? from + offset : text.size();
  spend_on_scan(end - from + part.size());
  return found ? end : std::string::npos;
}

size_t find_last(std::string_view text, std::string_view part) {
  for (size_t end = text.size(); end >= part.size(); --end) {
    spend_on_scan(part.size());
    if (text.substr(0, end).ends_with(part)) return end - part.size();
  }
  return std::string::npos;
}

Text strip(const Text& text, const Text* characters, Side side) {
  const auto is_stripped = [&](Character character) {
    spend_on_scan(character.bytes.size());
    return characters ? find_first(characters->view(), character.bytes) != std::string::npos
                      : is_space(character.code);
  };
  size_t begin = 0;
  size_t end = text.size();
  while (side != Side::kRight && begin < end) {
    const Character first = character_at(text.view(), begin);
    if (!is_stripped(first)) break;
    begin += first.bytes.size();
  }
  while (side != Side::kLeft && begin < end) {
    const Character last = character_before(text.view(), end);
    if (!is_stripped(last)) break;
    end -= last.bytes.size();
  }
  return text.slice(begin, end);
}

Values split(const Text& text, const Text* separator, int64_t limit) {
  if (!separator) return split_words(text, limit);
  if (separator->empty()) fail("the separator is empty");
  Values parts;
  size_t begin = 0;
  while (std::ssize(parts) != limit) {
    const size_t found = find_first(text.view(), separator->view(), begin);
    if (found == std::string::npos) break;
    parts.push_back(text.slice(begin, found));
    begin = found + separator->size();
  }
  parts.push_back(text.slice(begin, text.size()));
  return parts;
}

Values split_from_right(const Text& text, const Text* separator, int64_t limit) {
  if (separator && separator->empty()) fail("the separator is empty");
  Values parts =
      separator ? last_parts_first(text, separator->view(), limit) : last_words_first(text, limit);
  std::reverse(parts.begin(), parts.end());
  return parts;
}

Text replace(const Text& text, const Text& old_part, const Text& new_part, int64_t limit) {
  Text result;
  size_t copied = 0;
  size_t from = 0;
  for (int64_t count = 0; count != limit; ++count) {
    const size_t found = find_first(text.view(), old_part.view(), from);
    if (found == std::string::npos) break;
    spend(1);
    result.append(text, copied, found);
    result.append(new_part);
    from = copied = found + old_part.size();
    if (old_part.empty()) {
      from += found < text.size() ? character_at(text.view(), found).bytes.size() : 1;
    }
  }
  result.append(text, copied, text.size());
  return result;
}

Values split_lines(const Text& text, bool keep_ends) {
  const std::string_view bytes = text.view();
  spend(bytes.size() / 4);
  Values lines;
  size_t begin = 0;
  for (size_t at = 0; at < bytes.size();) {
    const Character character = character_at(bytes, at);
    const size_t next = at + (bytes.substr(at, 2) == "\r\n" ? 2 : character.bytes.size());
    if (is_line_break(character.code)) {
      lines.push_back(text.slice(begin, keep_ends ? next : at));
      begin = next;
    }
    at = next;
  }
  if (begin < bytes.size()) lines.push_back(text.slice(begin, bytes.size()));
  return lines;
}

Values split_characters(const Text& text) {
  Values characters;
  for (size_t begin = 0; begin < text.size();) {
    const size_t end = begin + character_at(text.view(), begin).bytes.size();
    characters.push_back(text.slice(begin, end));
    begin = end;
  }
  return characters;
}

Text join(const Values& strings, const Text& separator) {
  spend(strings.size());
  Text result;
  for (const Value& part : strings) {
    if (&part != strings.data()) result.append(separator);
    result.append(part.text());
  }
  return result;
}

Text repeat(const Text& text, int64_t times) {
  Text result;
  if (text.empty() || times <= 0) return result;
  spend(times);
  for (int64_t i = 0; i < times; ++i) result.append(text);
  return result;
}

Text pad(const Text& text, int64_t width, const Text& fill, Side side) {
  if (count_characters(fill.view()) != 1) fail("the fill must be one character");
  const auto length = static_cast<int64_t>(count_characters(text.view()));
  const int64_t margin = std::max(width, length) - length;
  int64_t left = side == Side::kLeft ? margin : 0;
  if (side == Side::kBoth) left = margin / 2 + (margin & width & 1);
  Text result = repeat(fill, left);
  result.append(text);
  result.append(repeat(fill, margin - left));
  return result;
}

Text upper(const Text& text) { return rewritten(text, append_upper); }
Text lower(const Text& text) { return rewritten(text, append_lower); }

Text swap_case(const Text& text) {
  return rewritten(text, [](Character character, std::string& out) {
    (is_upper(character.code) ? append_lower : append_upper)(character, out);
  });
}

Text capitalize(const Text& text) {
  return title(text, [](char32_t) { return false; });
}

Text title(const Text& text, bool (*ends_word)(char32_t)) {
  bool starts_word = true;
  return rewritten(text, [&](Character character, std::string& out) {
    (starts_word ? append_upper : append_lower)(character, out);
    starts_word = ends_word(character.code);
  });
}

bool any_character(std::string_view text, bool (*predicate)(char32_t)) {
  spend(text.size() / 4);
  for (size_t at = 0; at < text.size();) {
    const Character character = character_at(text, at);
    if (predicate(character.code)) return true;
    at += character.bytes.size();
  }
  return false;
}

bool is_all_upper(std::string_view text) {
  return any_character(text, is_upper) && !any_character(text, is_lower);
}

bool is_all_lower(std::string_view text) {
  return any_character(text, is_lower) && !any_character(text, is_upper);
}

Text escape_html(const Text& text) {
  return rewritten(text, [](Character character, std::string& out) {
    switch (character.code) {
      case '&': out += "&amp;"; break;
      case '<': out += "&lt;"; break;
      case '>': out += "&gt;"; break;
      case '\'': out += "&#39;"; break;
      case '"': out += "&#34;"; break;
      default: out += character.bytes;
    }
  });
}

}  // namespace ternd::jinja
