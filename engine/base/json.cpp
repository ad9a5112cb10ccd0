#include "engine/base/json.h"

#include <fmt/core.h>

#include <boost/json/basic_parser_impl.hpp>
#include <boost/json/value_stack.hpp>
#include <charconv>
#include <cmath>
#include <cstdlib>

namespace ternd {
namespace {

namespace json = boost::json;

constexpr std::string_view kWideMark = "\xFF#";

// A handler for Boost's parser, which differs from Boost's own only in on_double.
class ValueBuilder {
 public:
  using Code = boost::system::error_code;
  using Text = json::string_view;

  static constexpr size_t max_object_size = json::object::max_size();
  static constexpr size_t max_array_size = json::array::max_size();
  static constexpr size_t max_key_size = json::string::max_size();
  static constexpr size_t max_string_size = json::string::max_size();

  bool on_document_begin(Code&) { return stack_.reset(), true; }
  bool on_document_end(Code&) { return true; }
  bool on_object_begin(Code&) { return true; }
  bool on_object_end(size_t size, Code&) { return stack_.push_object(size), true; }
  bool on_array_begin(Code&) { return true; }
  bool on_array_end(size_t size, Code&) { return stack_.push_array(size), true; }
  bool on_key_part(Text part, size_t, Code&) { return stack_.push_chars(part), true; }
  bool on_key(Text rest, size_t, Code&) { return stack_.push_key(rest), true; }
  bool on_string_part(Text part, size_t, Code&) { return stack_.push_chars(part), true; }
  bool on_string(Text rest, size_t, Code&) { return stack_.push_string(rest), true; }
  bool on_number_part(Text, Code&) { return true; }  // the text comes in one piece
  bool on_int64(int64_t number, Text, Code&) { return stack_.push_int64(number), true; }
  bool on_uint64(uint64_t number, Text, Code&) { return stack_.push_uint64(number), true; }
  bool on_bool(bool flag, Code&) { return stack_.push_bool(flag), true; }
  bool on_null(Code&) { return stack_.push_null(), true; }
  bool on_comment_part(Text, Code&) { return true; }
  bool on_comment(Text, Code&) { return true; }

  bool on_double(double, Text spelling, Code&) {
    double number = 0;
    const bool is_integer = spelling.find_first_of(".eE") == Text::npos && spelling != "-0";
    if (is_integer || std::from_chars(spelling.begin(), spelling.end(), number).ec != std::errc()) {
      stack_.push_chars(kWideMark);
      stack_.push_string(spelling);
    } else {
      stack_.push_double(number);
    }
    return true;
  }

  json::value release() { return stack_.release(); }

 private:
  json::value_stack stack_;
};

void append_json(const json::value& value, std::string& out);

void append_json_string(std::string_view text, std::string& out) {
  out += '"';
  append_json_escaped(text, out);
  out += '"';
}

void append_json(const json::object& object, std::string& out) {
  out += '{';
  for (const json::key_value_pair& member : object) {
    if (&member != object.begin()) out += ',';
    append_json_string(member.key(), out);
    out += ':';
    append_json(member.value(), out);
  }
  out += '}';
}

void append_json(const json::array& array, std::string& out) {
  out += '[';
  for (const json::value& item : array) {
    if (&item != array.begin()) out += ',';
    append_json(item, out);
  }
  out += ']';
}

void append_json(const json::value& value, std::string& out) {
  switch (value.kind()) {
    case json::kind::object: return append_json(value.get_object(), out);
    case json::kind::array: return append_json(value.get_array(), out);
    case json::kind::string:
      if (!wide_number(value)) return append_json_string(value.get_string(), out);
      out += *wide_number(value);
      break;
    case json::kind::double_:
      out += std::isfinite(value.get_double()) ? float_repr(value.get_double()) : "null";
      break;
    case json::kind::int64: out += std::to_string(value.get_int64()); break;
    case json::kind::uint64: out += std::to_string(value.get_uint64()); break;
    case json::kind::bool_: out += value.get_bool() ? "true" : "false"; break;
    case json::kind::null: out += "null"; break;
  }
}

template <typename Json>
std::string text_of(const Json& value) {
  std::string text;
  append_json(value, text);
  return text;
}

}  // namespace

json::value parse_json(std::string_view text, boost::system::error_code& error,
                       const json::parse_options& options) {
  json::basic_parser<ValueBuilder> parser(options);
  const size_t taken = parser.write_some(/*more=*/false, text.data(), text.size(), error);
  if (!error && taken < text.size()) error = json::error::extra_data;
  return error ? json::value() : parser.handler().release();
}

std::optional<json::value> try_parse_json(std::string_view text, int max_depth) {
  json::parse_options options;
  options.max_depth = max_depth;
  boost::system::error_code error;
  json::value value = parse_json(text, error, options);
  if (error) return std::nullopt;
  return value;
}

std::optional<std::string_view> wide_number(const json::value& value) {
  if (!value.is_string() || !value.get_string().starts_with(kWideMark)) return std::nullopt;
  const std::string_view spelling = value.get_string().subview(kWideMark.size());
  // Bytes that never passed the parser, such as a path's, may begin with the mark too.
  if (spelling.empty() || spelling.find_first_not_of("0123456789+-.eE") != std::string_view::npos) {
    return std::nullopt;
  }
  return spelling;
}

std::optional<double> nearest_double(const json::value& value) {
  if (value.is_number()) return value.to_number<double>();
  const std::optional<std::string_view> spelling = wide_number(value);
  if (!spelling) return std::nullopt;
  return std::strtod(std::string(*spelling).c_str(), nullptr);
}

std::string json_text(const json::value& value) { return text_of(value); }
std::string json_text(const json::object& object) { return text_of(object); }
std::string json_text(const json::array& array) { return text_of(array); }

void append_json_escaped(std::string_view text, std::string& json) {
  constexpr std::string_view kShortened = "\"\\\b\f\n\r\t";
  for (const char byte : text) {
    if (static_cast<unsigned char>(byte) >= ' ' && byte != '"' && byte != '\\') {
      json += byte;
    } else if (const size_t at = kShortened.find(byte); at != std::string_view::npos) {
      json += {'\\', "\"\\bfnrt"[at]};
    } else {
      json += fmt::format("\\u{:04x}", static_cast<unsigned char>(byte));
    }
  }
}

std::string float_repr(double number) {
  if (std::isnan(number)) return "nan";
  // fmt's shortest form turns to an exponent at the same sizes as Python's.
  std::string digits = fmt::format("{}", number);
  if (digits.find_first_not_of("-0123456789") == std::string::npos) digits += ".0";
  return digits;
}

}  // namespace ternd
