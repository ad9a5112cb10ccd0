#include "engine/grammar/json_types.h"

#include <cmath>
#include <utility>

namespace ternd {

JsonTypes::Bit JsonTypes::of(const boost::json::value& value) {
  using boost::json::kind;
  switch (value.kind()) {
    case kind::string: return kString;
    case kind::bool_: return kBoolean;
    case kind::null: return kNull;
    case kind::array: return kArray;
    case kind::object: return kObject;
    case kind::double_:
      return value.get_double() == std::floor(value.get_double()) ? kInteger : kFraction;
    default: return kInteger;
  }
}

JsonTypes JsonTypes::named(const boost::json::value& name) {
  constexpr std::pair<const char*, Bit> kNames[] = {
      {"string", kString}, {"integer", kInteger}, {"number", kNumber}, {"boolean", kBoolean},
      {"null", kNull},     {"array", kArray},     {"object", kObject}};
  for (const auto& [spelling, types] : kNames) {
    if (name.is_string() && name.get_string() == spelling) return {types};
  }
  return {};
}

std::span<const boost::json::value> one_or_many(const boost::json::value* value) {
  if (value == nullptr) return {};
  if (!value->is_array()) return {value, 1};
  return {value->get_array().data(), value->get_array().size()};
}

}  // namespace ternd
