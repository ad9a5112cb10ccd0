#include "server/reply/tool_calls/value_fitter.h"

#include <boost/algorithm/string/predicate.hpp>
#include <utility>

#include "engine/base/json.h"
#include "server/reply/markup.h"
#include "server/reply/tool_calls/json_copier.h"
#include "server/reply/tool_calls/tool_catalog.h"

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

std::string fitted_value(std::string_view json, JsonTypes types, int json_depth) {
  const auto value = try_parse_json(json, json_depth);
  if (!value || value->is_null() || types.has(json_type_of(*value))) return std::string(json);
  if (types.has(JsonTypes::kString)) return json_text(boost::json::value(without_blanks(json)));
  if (json_type_of(*value) != JsonTypes::kString) return std::string(json);
  const std::optional<std::string> inner = mended_json(value->get_string(), json_depth);
  const bool fits = inner && types.has(json_type_of(*try_parse_json(*inner, json_depth)));
  return fits ? *inner : std::string(json);
}

std::string ArgumentFitter::push(std::string_view json) {
  std::string out;
  for (const char byte : json) {
    if (depth_ > 0) advance(byte, out);
    (place_ == Place::kHeldValue ? held_ : out) += byte;
    if (std::exchange(follows_backslash_, false)) continue;
    follows_backslash_ = in_string_ && byte == '\\';
    if (byte == '"') in_string_ = !in_string_;
    if (in_string_) continue;
    if (byte == '{' || byte == '[') ++depth_;
    if (byte == '}' || byte == ']') --depth_;
  }
  return out;
}

void ArgumentFitter::advance(char byte, std::string& out) {
  const bool is_between_values = depth_ == 1 && !in_string_;
  if (is_between_values && (byte == ',' || byte == '}' || byte == ']')) {
    if (place_ == Place::kHeldValue) out += fitted_value(held_, types_, json_depth_);
    place_ = Place::kKey;
    key_.clear();
    held_.clear();
  } else if (place_ == Place::kKey && is_between_values && byte == ':') {
    place_ = Place::kBeforeValue;
  } else if (place_ == Place::kKey) {
    key_ += byte;
  } else if (place_ == Place::kBeforeValue && kBlanks.find(byte) == std::string_view::npos) {
    place_ = is_ruled_out(byte) ? Place::kHeldValue : Place::kPassedValue;
  }
}

bool ArgumentFitter::is_ruled_out(char first_byte) {
  // The types of a key that matches a pattern are not looked up.
  if (schema_->is_object() && schema_->get_object().contains("patternProperties")) return false;
  const auto key = try_parse_json(key_, 1);
  types_ = key && key->is_string() ? parameter_types(*schema_, key->get_string()) : JsonTypes();
  return types_.bits != 0 && !types_.has(type_starting_with(first_byte));
}

}  // namespace ternd
