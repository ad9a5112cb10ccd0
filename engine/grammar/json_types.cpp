#include "engine/grammar/json_types.h"

#include <charconv>
#include <cmath>
#include <utility>

namespace ternd {
namespace {

std::string percent_decoded(std::string_view text) {
  std::string bytes;
  for (size_t i = 0; i < text.size(); ++i) {
    auto byte = static_cast<uint8_t>(text[i]);
    if (byte == '%' && i + 2 < text.size()) {
      const char* const end = text.data() + i + 3;
      if (std::from_chars(end - 2, end, byte, 16).ptr == end) i += 2;
    }
    bytes += static_cast<char>(byte);
  }
  return bytes;
}

}  // namespace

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

const boost::json::value* follow_reference(const boost::json::value& root,
                                           const boost::json::value& reference) {
  if (!reference.is_string() || !reference.get_string().starts_with('#')) return nullptr;
  boost::system::error_code error;
  return root.find_pointer(percent_decoded(reference.get_string().subview(1)), error);
}

}  // namespace ternd
