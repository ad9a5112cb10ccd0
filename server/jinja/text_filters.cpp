#include <algorithm>

#include "engine/base/error.h"
#include "server/jinja/builtins.h"
#include "server/jinja/formatting.h"
#include "server/jinja/printing.h"
#include "server/jinja/sequences.h"
#include "server/jinja/strings.h"

namespace ternd::jinja {
namespace {

template <Text (*change)(const Text&)>
Value transform(const Value& self, const Arguments& arguments) {
  arguments.expect_none();
  return change(to_string(self).text());
}

Value mark_safe(const Value& value) { return Value::markup(to_string(value).text()); }
Value force_escape(const Value& value) { return to_markup(to_string(value).text()); }

// Unlike the method, the filter starts no word after an apostrophe or a digit.
Text title_case(const Text& text) {
  return title(text, [](char32_t code) {
    return is_space(code) || std::u32string_view(U"-({[<").find(code) != std::string_view::npos;
  });
}

Value trim(const Value& self, const Arguments& arguments) {
  Text text = strip(to_string(self).text(), arguments.bind("chars")[0].text_or_null(), Side::kBoth);
  return self.is_markup() ? Value::markup(std::move(text)) : Value(std::move(text));
}

Value center(const Value& self, const Arguments& arguments) {
  const int64_t width = arguments.bind("width")[0].integer_or(80);
  return pad(to_string(self).text(), width, Text(" "), Side::kBoth);
}

Value replace_filter(const Value& self, const Arguments& arguments) {
  const auto [old_part, new_part, limit] = arguments.bind("old", "new", "count");
  return replace(to_string(self).text(), to_string(old_part.required()).text(),
                 to_string(new_part.required()).text(), limit.integer_or(-1));
}

Value format(const Value& self, const Arguments& arguments) {
  const bool by_name = arguments.keywords.size() > 0;
  if (by_name && !arguments.positional.empty()) {
    fail("format takes positional or keyword arguments, but not both");
  }
  return format_percent(
      to_string(self).text(),
      by_name ? Value(arguments.keywords) : Value(arguments.positional, Value::Kind::kTuple));
}

Value indent(const Value& self, const Arguments& arguments) {
  const auto [width, first, blank] = arguments.bind("width", "first", "blank");
  const Text margin = width.given() && width.value->is_string()
                          ? width.value->text()
                          : repeat(Text(" "), width.integer_or(4));
  Text terminated = self.text();
  terminated.append("\n");
  const Values lines = split_lines(terminated, false);
  Text result;
  for (const Value& line : lines) {
    const bool is_first = &line == lines.data();
    if (!is_first) result.append("\n");
    if (is_first ? first.flag() : blank.flag() || line.is_true()) result.append(margin);
    result.append(line.text());
  }
  return result;
}

Value truncate(const Value& self, const Arguments& arguments) {
  const auto [length, kill_words, end, leeway] =
      arguments.bind("length", "killwords", "end", "leeway");
  const int64_t limit = length.integer_or(255);
  const Text ending = end.text_or("...");
  const auto ending_length = static_cast<int64_t>(count_characters(ending.view()));
  if (limit < ending_length) fail("truncate's length is less than that of its ending");
  if (static_cast<int64_t>(length_of(self)) - limit <= leeway.integer_or(5)) return self;
  size_t size = character_offset(self.view(), limit - ending_length);
  if (!kill_words.flag()) size = std::min(size, self.view().substr(0, size).rfind(' '));
  Text result = self.text().slice(0, size);
  result.append(ending);
  return result;
}

Value count_words(const Value& value) {
  Text words;
  words.append_rewritten(to_string(value).text(), [](Character character, std::string& out) {
    const char32_t code = character.code;
    out += is_letter_or_number(code) || code == '_' ? 'w' : ' ';
  });
  return Value::count(split(words, nullptr, -1).size());
}

Text quote_for_url(const Value& value, bool in_query) {
  Text quoted;
  quoted.append_rewritten(to_string(value).text(), [&](Character character, std::string& out) {
    const char32_t code = character.code;
    const bool is_safe =
        std::u32string_view(in_query ? U"_.-~" : U"_.-~/").find(code) != std::string_view::npos;
    if (is_safe || (code < 0x80 && is_letter_or_number(code))) {
      out += character.bytes;
    } else if (code == ' ' && in_query) {
      out += '+';
    } else {
      for (const unsigned char byte : character.bytes) out += fmt::format("%{:02X}", byte);
    }
  });
  return quoted;
}

Value url_encode(const Value& value) {
  if (value.is_string() || !is_iterable(value)) return quote_for_url(value, false);
  Values fields;
  for (const Value& pair : value.is_dict() ? pairs_of(value.entries()) : items_of(value)) {
    const Values parts = items_of(pair);
    if (parts.size() != 2) fail("expected a key and a value, found {} items", parts.size());
    fields.push_back(
        join({quote_for_url(parts[0], true), quote_for_url(parts[1], true)}, Text("=")));
  }
  return join(fields, Text("&"));
}

constexpr NamedBuiltin kTextFilters[] = {
    {"capitalize", transform<capitalize>},
    {"center", center},
    {"e", no_arguments<to_markup>},
    {"escape", no_arguments<to_markup>},
    {"forceescape", no_arguments<force_escape>},
    {"format", format},
    {"indent", indent},
    {"lower", transform<lower>},
    {"replace", replace_filter},
    {"safe", no_arguments<mark_safe>},
    {"string", no_arguments<to_string>},
    {"title", transform<title_case>},
    {"trim", trim},
    {"truncate", truncate},
    {"upper", transform<upper>},
    {"urlencode", no_arguments<url_encode>},
    {"wordcount", no_arguments<count_words>},
};

}  // namespace

BuiltinTable text_filters() { return kTextFilters; }

}  // namespace ternd::jinja
