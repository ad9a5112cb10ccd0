#include "server/reply/tool_calls/value_fitter.h"

#include <algorithm>
#include <boost/algorithm/string/predicate.hpp>
#include <utility>

#include "engine/base/json.h"
#include "server/reply/markup.h"
#include "server/reply/tool_calls/json_copier.h"

namespace ternd {
namespace {

JsonTypes::Bit type_starting_with(char byte) {
  switch (byte) {
    case '"': return JsonTypes::kString;
    case '{': return JsonTypes::kObject;
    case '[': return JsonTypes::kArray;
    case 'n': return JsonTypes::kNull;
    case 't':
    case 'f': return JsonTypes::kBoolean;
    default: return JsonTypes::kNumber;
  }
}

// Where a string is wanted, it could be one item, or lines, or the words of a command.
bool is_list_of_strings(const boost::json::value& value) {
  return value.is_array() && std::ranges::all_of(value.get_array(), &boost::json::value::is_string);
}

// Returns `json` as a value of one of the `types`, or else as it is.
std::string fitted_value(const std::string& json, JsonTypes types, int json_depth) {
  const auto value = try_parse_json(json, json_depth);
  if (!value || value->is_null() || types.has(json_type_of(*value)) || is_list_of_strings(*value)) {
    return json;
  }
  if (types.has(JsonTypes::kString)) return json_text(boost::json::value(without_blanks(json)));
  if (json_type_of(*value) != JsonTypes::kString) return json;
  const std::optional<std::string> inner = mended_json(value->get_string(), json_depth);
  const bool fits = inner && types.has(json_type_of(*try_parse_json(*inner, json_depth)));
  return fits ? *inner : json;
}

}  // namespace

std::string_view without_python_constant(std::string_view text) {
  if (text == "True") return "true";
  if (text == "False") return "false";
  return text == "None" ? "null" : text;
}

std::optional<std::string> mended_json(std::string_view text, int json_depth) {
  text = without_blanks(text);
  for (const char* constant : {"true", "false", "null"}) {
    if (boost::iequals(text, constant)) return constant;
  }
  if (boost::iequals(text, "none")) return "null";
  std::string json(text);
  if (text.starts_with('{') || text.starts_with('[')) {
    json.clear();
    if (JsonCopier().read(text, Rest::kNothing, json) < text.size()) return std::nullopt;
  }
  return try_parse_json(json, json_depth) ? std::optional(json) : std::nullopt;
}

std::string ArgumentFitter::push(std::string_view json) {
  std::string out;
  for (const char byte : json) {
    if (!in_string_ && kBlanks.find(byte) == std::string_view::npos) advance(byte, out);
    if (place_ == Place::kKey && (in_string_ || byte == '"')) key_ += byte;
    (place_ == Place::kHeldValue ? held_ : out) += byte;
    if (std::exchange(follows_backslash_, false)) continue;
    follows_backslash_ = in_string_ && byte == '\\';
    if (byte == '"') in_string_ = !in_string_;
  }
  return out;
}

void ArgumentFitter::advance(char byte, std::string& out) {
  const bool closes = byte == '}' || byte == ']';
  const bool ends_value = closes || byte == ',';
  if (place_ == Place::kBeforeValue && !ends_value) {
    types_ = types_at(*schema_, path_);
    const bool is_ruled_out = types_.bits != 0 && !types_.has(type_starting_with(byte));
    place_ = is_ruled_out ? Place::kHeldValue : Place::kPassedValue;
  }
  if (place_ != Place::kHeldValue) return pass_punctuation(byte);
  if (ends_value && held_depth_ == 0) {
    out += fitted_value(std::exchange(held_, {}), types_, json_depth_);
    place_ = Place::kPassedValue;
    return pass_punctuation(byte);
  }
  if (byte == '{' || byte == '[') ++held_depth_;
  if (closes) --held_depth_;
}

void ArgumentFitter::pass_punctuation(char byte) {
  if (byte == '{' || byte == '[') path_.push_back(byte == '{' ? PathStep("") : std::nullopt);
  if (path_.empty()) return;
  if (byte == '}' || byte == ']') {
    path_.pop_back();
    place_ = Place::kPassedValue;
  } else if (byte == '{' || byte == '[' || byte == ',') {
    place_ = path_.back() ? Place::kKey : Place::kBeforeValue;
    key_.clear();
  } else if (byte == ':' && place_ == Place::kKey) {
    const auto key = try_parse_json(key_, 1);
    path_.back() = key && key->is_string() ? std::string(key->get_string()) : key_;
    place_ = Place::kBeforeValue;
  }
}

}  // namespace ternd
