#include "server/jinja/printing.h"

#include <fmt/core.h>

#include "engine/base/json.h"
#include "server/jinja/map.h"
#include "server/jinja/strings.h"

namespace ternd::jinja {
namespace {

void append_escaped(Character character, char32_t quote, std::string& out) {
  const uint32_t code = character.code;
  if (code == quote || code == '\\') {
    out += '\\';
    out += character.bytes;
  } else if (is_printable(code)) {
    out += character.bytes;
  } else if (const size_t at = std::u32string_view(U"\n\r\t").find(code); at != std::string::npos) {
    out += {'\\', "nrt"[at]};
  } else if (code <= 0xFF) {
    out += fmt::format("\\x{:02x}", code);
  } else {
    out += code <= 0xFFFF ? fmt::format("\\u{:04x}", code) : fmt::format("\\U{:08x}", code);
  }
}

void append_quoted(Text& out, const Text& text) {
  const auto holds = [&](char c) { return text.view().find(c) != std::string_view::npos; };
  const std::string_view quote = holds('\'') && !holds('"') ? "\"" : "'";
  out.append(quote);
  out.append_rewritten(text, [&](Character character, std::string& escaped) {
    append_escaped(character, quote[0], escaped);
  });
  out.append(quote);
}

void append_items(Text& out, const Values& items, std::string_view open, std::string_view close) {
  out.append(open);
  for (const Value& item : items) {
    if (&item != items.data()) out.append(", ");
    append_repr(out, item);
  }
  out.append(close);
}

void append_entries(Text& out, const Map& entries) {
  out.append("{");
  for (const Map::Entry& entry : entries) {
    if (&entry != entries.begin()) out.append(", ");
    append_repr(out, entry.key);
    out.append(": ");
    append_repr(out, entry.value);
  }
  out.append("}");
}

}  // namespace

std::string spell_float(const Value& number) {
  const std::string_view spelling = number.wide_spelling();
  return spelling.empty() ? float_repr(number.real()) : std::string(spelling);
}

void append_repr(Text& out, const Value& value) {
  const DepthGuard guard;
  switch (value.kind()) {
    case Value::Kind::kUndefined: return out.append("Undefined");
    case Value::Kind::kNone: return out.append("None");
    case Value::Kind::kBool: return out.append(value.is_true() ? "True" : "False");
    case Value::Kind::kInt: return out.append(std::to_string(value.integer()));
    case Value::Kind::kFloat: return out.append(spell_float(value));
    case Value::Kind::kString: return append_quoted(out, value.text());
    case Value::Kind::kList:
    case Value::Kind::kView:
    case Value::Kind::kGenerator: return append_items(out, value.items(), "[", "]");
    case Value::Kind::kTuple:
      return append_items(out, value.items(), "(", value.items().size() == 1 ? ",)" : ")");
    case Value::Kind::kDict: return append_entries(out, value.entries());
    case Value::Kind::kObject: return out.append(fmt::format("<{}>", value.type_name()));
  }
}

void append_str(Text& out, const Value& value) {
  if (value.is_string()) {
    out.append(value.text());
  } else if (!value.is_undefined()) {
    append_repr(out, value);
  }
}

Value to_string(const Value& value) {
  if (value.is_string()) return value;
  Text text;
  append_str(text, value);
  return text;
}

Value to_markup(const Value& value) {
  return value.is_markup() ? value : Value::markup(escape_html(to_string(value).text()));
}

}  // namespace ternd::jinja
