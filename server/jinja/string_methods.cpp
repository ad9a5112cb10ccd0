#include <algorithm>
#include <optional>

#include "engine/base/error.h"
#include "server/jinja/builtins.h"
#include "server/jinja/formatting.h"
#include "server/jinja/sequences.h"
#include "server/jinja/strings.h"

namespace ternd::jinja {
namespace {

// The part of a string between the optional `start` and `end` of a search.
struct Window {
  std::string_view bytes;
  int64_t first_character = 0;
};

std::optional<Window> window(const Value& self, const Parameter& start, const Parameter& end) {
  if (!start.given() && !end.given()) return Window{self.view()};
  const size_t length = length_of(self);
  const int64_t asked = start.integer_or(0);
  const int64_t first = asked < 0 ? clamp_index(asked, length) : asked;
  const int64_t last = clamp_index(end.integer_or(INT64_MAX), length);
  if (first > last) return std::nullopt;
  const std::string_view tail = self.view().substr(character_offset(self.view(), first));
  return Window{tail.substr(0, character_offset(tail, last - first)), first};
}

template <Side side>
Value find(const Value& self, const Arguments& arguments) {
  const auto [part, start, end] = arguments.bind("sub", "start", "end");
  const std::string_view wanted = part.required().view();
  const std::optional<Window> range = window(self, start, end);
  if (!range) return int64_t{-1};
  const size_t found =
      side == Side::kLeft ? find_first(range->bytes, wanted) : find_last(range->bytes, wanted);
  if (found == std::string::npos) return int64_t{-1};
  return Value::count(range->first_character + count_characters(range->bytes.substr(0, found)));
}

template <Side side>
Value index(const Value& self, const Arguments& arguments) {
  Value position = find<side>(self, arguments);
  if (position.integer() < 0) fail("the substring is not found");
  return position;
}

Value count(const Value& self, const Arguments& arguments) {
  const auto [part, start, end] = arguments.bind("sub", "start", "end");
  const std::string_view wanted = part.required().view();
  const std::optional<Window> range = window(self, start, end);
  if (!range) return Value::count(0);
  if (wanted.empty()) return Value::count(count_characters(range->bytes) + 1);
  size_t found = 0;
  for (size_t at = 0; (at = find_first(range->bytes, wanted, at)) != std::string::npos;
       at += wanted.size()) {
    ++found;
  }
  return Value::count(found);
}

bool has_affix(std::string_view text, std::string_view affix, Side side) {
  spend_on_scan(affix.size());
  return side == Side::kLeft ? text.starts_with(affix) : text.ends_with(affix);
}

template <Side side>
Value test_affix(const Value& self, const Arguments& arguments) {
  const auto [affix, start, end] = arguments.bind("affix", "start", "end");
  const std::optional<Window> range = window(self, start, end);
  const auto matches = [&](const Value& candidate) {
    return range && has_affix(range->bytes, candidate.view(), side);
  };
  const Value& candidates = affix.required();
  if (candidates.kind() != Value::Kind::kTuple) return matches(candidates);
  return std::any_of(candidates.items().begin(), candidates.items().end(), matches);
}

template <Side side>
Value remove_affix(const Value& self, const Arguments& arguments) {
  const std::string_view affix = arguments.only("affix").view();
  if (!has_affix(self.view(), affix, side)) return self;
  const size_t begin = side == Side::kLeft ? affix.size() : 0;
  return self.text().slice(begin, begin + self.text().size() - affix.size());
}

template <Side side>
Value partition(const Value& self, const Arguments& arguments) {
  const Text& separator = arguments.only("sep").text();
  Values parts = (side == Side::kLeft ? split : split_from_right)(self.text(), &separator, 1);
  if (parts.size() == 2) {
    parts.insert(parts.begin() + 1, separator);
  } else {
    parts.insert(side == Side::kLeft ? parts.end() : parts.begin(), 2, Text());
  }
  return {std::move(parts), Value::Kind::kTuple};
}

template <Side side>
Value strip_method(const Value& self, const Arguments& arguments) {
  return strip(self.text(), arguments.bind("chars")[0].text_or_null(), side);
}

template <auto split_function>
Value split_method(const Value& self, const Arguments& arguments) {
  const auto [separator, limit] = arguments.bind("sep", "maxsplit");
  return split_function(self.text(), separator.text_or_null(), limit.integer_or(-1));
}

Value split_lines_method(const Value& self, const Arguments& arguments) {
  return split_lines(self.text(), arguments.bind("keepends")[0].flag());
}

Value replace_method(const Value& self, const Arguments& arguments) {
  const auto [old_part, new_part, limit] = arguments.bind("old", "new", "count");
  return replace(self.text(), old_part.required().text(), new_part.required().text(),
                 limit.integer_or(-1));
}

Value join_method(const Value& self, const Arguments& arguments) {
  return join(items_of(arguments.only("iterable")), self.text());
}

Value format_method(const Value& self, const Arguments& arguments) {
  return format_braces(self.text(), arguments);
}

template <Side side>
Value pad_method(const Value& self, const Arguments& arguments) {
  const auto [width, fill] = arguments.bind("width", "fillchar");
  return pad(self.text(), width.required().integer(), fill.text_or(" "), side);
}

Value zero_fill(const Value& self, const Arguments& arguments) {
  const int64_t width = std::max<int64_t>(arguments.only("width").integer(), 0);
  const Text& text = self.text();
  const int sign = text.view().starts_with('-') || text.view().starts_with('+');
  Text result = text.slice(0, sign);
  result.append(pad(text.slice(sign, text.size()), width - sign, Text("0"), Side::kLeft));
  return result;
}

Text title_by_letters(const Text& text) {
  return title(text, [](char32_t code) { return !is_upper(code) && !is_lower(code); });
}

template <Text (*change)(const Text&)>
Value change_case(const Value& self, const Arguments& arguments) {
  arguments.expect_none();
  return change(self.text());
}

template <bool (*predicate)(char32_t)>
bool consists_of(std::string_view text) {
  return !text.empty() && !any_character(text, [](char32_t code) { return !predicate(code); });
}

bool is_ascii(std::string_view text) {
  return !any_character(text, [](char32_t code) { return code >= 0x80; });
}

template <bool (*predicate)(std::string_view)>
Value classify(const Value& self, const Arguments& arguments) {
  arguments.expect_none();
  return predicate(self.view());
}

constexpr NamedBuiltin kStringMethods[] = {
    {"capitalize", change_case<capitalize>},
    {"casefold", change_case<lower>},
    {"center", pad_method<Side::kBoth>},
    {"count", count},
    {"endswith", test_affix<Side::kRight>},
    {"find", find<Side::kLeft>},
    {"format", format_method},
    {"index", index<Side::kLeft>},
    {"isalnum", classify<consists_of<is_letter_or_number>>},
    {"isalpha", classify<consists_of<is_letter>>},
    {"isascii", classify<is_ascii>},
    {"isdecimal", classify<consists_of<is_digit>>},
    {"isdigit", classify<consists_of<is_digit>>},
    {"islower", classify<is_all_lower>},
    {"isnumeric", classify<consists_of<is_digit>>},
    {"isspace", classify<consists_of<is_space>>},
    {"isupper", classify<is_all_upper>},
    {"join", join_method},
    {"ljust", pad_method<Side::kRight>},
    {"lower", change_case<lower>},
    {"lstrip", strip_method<Side::kLeft>},
    {"partition", partition<Side::kLeft>},
    {"removeprefix", remove_affix<Side::kLeft>},
    {"removesuffix", remove_affix<Side::kRight>},
    {"replace", replace_method},
    {"rfind", find<Side::kRight>},
    {"rindex", index<Side::kRight>},
    {"rjust", pad_method<Side::kLeft>},
    {"rpartition", partition<Side::kRight>},
    {"rsplit", split_method<split_from_right>},
    {"rstrip", strip_method<Side::kRight>},
    {"split", split_method<split>},
    {"splitlines", split_lines_method},
    {"startswith", test_affix<Side::kLeft>},
    {"strip", strip_method<Side::kBoth>},
    {"swapcase", change_case<swap_case>},
    {"title", change_case<title_by_letters>},
    {"upper", change_case<upper>},
    {"zfill", zero_fill},
};

}  // namespace

BuiltinTable string_methods() { return kStringMethods; }

}  // namespace ternd::jinja
