#include "tests/fuzz/json_mutator.h"

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <random>

namespace ternd::fuzz {
namespace {

namespace json = boost::json;

constexpr std::string_view kOddValues = R"([null, true, false, "", "\u0000", "#", "é🦙", [], {},
  [[]], [null], {"": {}}, 0, 1, -1, 2, 21, 129, 0.5, -0.0, 1e-320, 1e308, -1e308, 2147483647,
  2147483648, -2147483649, 9007199254740993, 18446744073709551615, -9223372036854775808])";

void list_nodes(json::value& value, std::vector<json::value*>& nodes) {
  nodes.push_back(&value);
  if (json::array* items = value.if_array()) {
    for (json::value& item : *items) list_nodes(item, nodes);
  } else if (json::object* members = value.if_object()) {
    for (json::key_value_pair& member : *members) list_nodes(member.value(), nodes);
  }
}

}  // namespace

JsonMutator::JsonMutator(std::span<const std::string> seeds) {
  for (const std::string& seed : seeds) collect("", json::parse(seed));
}

void JsonMutator::collect(std::string_view key, const json::value& value) {
  grafts_.emplace_back(key, value);
  if (const json::array* items = value.if_array()) {
    for (const json::value& item : *items) collect(key, item);
  } else if (const json::object* members = value.if_object()) {
    for (const json::key_value_pair& member : *members) collect(member.key(), member.value());
  }
}

std::optional<std::string> JsonMutator::mutate(std::string_view text, unsigned seed) const {
  static const json::array odd_values = json::parse(kOddValues).as_array();
  boost::system::error_code error;
  json::value root = json::parse(text, error);
  if (error) return std::nullopt;
  std::vector<json::value*> nodes;
  list_nodes(root, nodes);
  std::minstd_rand random(seed);
  const auto any_of = [&](const auto& list) { return list[random() % list.size()]; };

  json::value& node = *any_of(nodes);
  auto [key, value] = any_of(grafts_);
  if (random() % 3 == 0) value = random() % 2 == 0 ? any_of(odd_values) : *any_of(nodes);
  const bool adds = random() % 4 != 0;
  if (json::object* members = node.if_object(); members != nullptr && random() % 8 != 0) {
    if (adds || members->empty()) {
      (*members)[key] = std::move(value);
    } else {
      members->erase(members->begin() + random() % members->size());
    }
  } else if (node.is_array() && adds) {
    node.get_array().push_back(std::move(value));
  } else {
    node = std::move(value);
  }
  return json::serialize(root);
}

}  // namespace ternd::fuzz
