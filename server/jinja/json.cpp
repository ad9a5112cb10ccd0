#include "server/jinja/json.h"

#include <boost/json/value.hpp>
#include <cmath>

#include "engine/base/error.h"
#include "engine/base/json.h"
#include "server/jinja/printing.h"
#include "server/jinja/sequences.h"

namespace ternd::jinja {
namespace {

void append_json_character(Character character, bool ensure_ascii, std::string& out) {
  const uint32_t code = character.code;
  if (code < 0x7F || !ensure_ascii) {
    append_json_escaped(character.bytes, out);
  } else if (code <= 0xFFFF) {
    out += fmt::format("\\u{:04x}", code);
  } else {
    out += fmt::format("\\u{:04x}\\u{:04x}", 0xD7C0 + (code >> 10), 0xDC00 + (code & 0x3FF));
  }
}

std::string scalar_json(const Value& value) {
  if (value.is_none()) return "null";
  if (value.kind() == Value::Kind::kBool) return value.is_true() ? "true" : "false";
  if (value.kind() == Value::Kind::kInt) return std::to_string(value.integer());
  if (value.kind() != Value::Kind::kFloat) value.fail_expecting("a value that JSON can hold");
  if (std::isnan(value.real())) return "NaN";
  if (std::isinf(value.real()) && value.wide_spelling().empty())
    return value.real() < 0 ? "-Infinity" : "Infinity";
  return spell_float(value);
}

class JsonWriter {
 public:
  JsonWriter(const JsonStyle& style, Text& out) : style_(style), out_(out) {}

  void write(const Value& value) {
    const DepthGuard guard;
    if (value.is_string()) {
      write_string(value.text());
    } else if (value.is_list_or_tuple()) {
      write_members("[", value.items(), "]", [&](const Value& item) { write(item); });
    } else if (value.is_dict()) {
      write_dict(value);
    } else {
      out_.append(scalar_json(value));
    }
  }

 private:
  void write_string(const Text& text) {
    out_.append("\"");
    out_.append_rewritten(text, [&](Character character, std::string& escaped) {
      append_json_character(character, style_.ensure_ascii, escaped);
    });
    out_.append("\"");
  }

  void write_dict(const Value& dict) {
    Values keys = items_of(dict);
    if (style_.sort_keys) keys = sorted_by(keys, keys, false);
    write_members("{", keys, "}", [&](const Value& key) {
      write_string(key.is_string() ? key.text() : Text(scalar_json(key)));
      out_.append(style_.key_separator);
      const Value* member = dict.entries().find(key);
      if (!member) fail("NaN cannot be a key in JSON");
      write(*member);
    });
  }

  template <typename WriteMember>
  void write_members(std::string_view open, const Values& members, std::string_view close,
                     WriteMember write_member) {
    out_.append(open);
    ++level_;
    for (const Value& member : members) {
      if (&member != members.data()) out_.append(style_.item_separator);
      break_line();
      write_member(member);
    }
    --level_;
    if (!members.empty()) break_line();
    out_.append(close);
  }

  void break_line() {
    if (!style_.indent) return;
    spend(level_);
    out_.append("\n");
    for (int i = 0; i < level_; ++i) out_.append(*style_.indent);
  }

  const JsonStyle& style_;
  Text& out_;
  int level_ = 0;
};

}  // namespace

Value from_json(const boost::json::value& json, Origin origin) {
  const DepthGuard guard;
  switch (json.kind()) {
    case boost::json::kind::bool_: return json.get_bool();
    case boost::json::kind::int64: return json.get_int64();
    case boost::json::kind::uint64:
      if (json.get_uint64() > INT64_MAX) return Value::wide(*nearest_double(json), json_text(json));
      return Value::count(json.get_uint64());
    case boost::json::kind::double_: return json.get_double();
    case boost::json::kind::string:
      if (wide_number(json)) return Value::wide(*nearest_double(json), json_text(json));
      return Text(json.get_string(), origin);
    case boost::json::kind::array: return from_json(json.get_array(), origin);
    case boost::json::kind::object: return from_json(json.get_object(), origin);
    default: return Value::none();
  }
}

Value from_json(const boost::json::array& json, Origin origin) {
  Values items;
  for (const boost::json::value& item : json) items.push_back(from_json(item, origin));
  return items;
}

Value from_json(const boost::json::object& json, Origin origin) {
  Map entries;
  for (const auto& member : json) {
    entries.set(Text(member.key(), origin), from_json(member.value(), origin));
  }
  return entries;
}

Text to_json(const Value& value, const JsonStyle& style) {
  Text out;
  JsonWriter(style, out).write(value);
  return out;
}

}  // namespace ternd::jinja
