#include "server/config/setting_rows.h"

#include <algorithm>

#include "engine/base/error.h"
#include "engine/base/json.h"
#include "engine/base/values.h"

namespace ternd {

size_t parse_word(Text text, std::initializer_list<std::string_view> words) {
  const auto* found = std::ranges::find(words, lower_case(text));
  if (found != words.end()) return found - words.begin();
  std::string expected;
  for (const std::string_view word : words) expected += fmt::format("{}, ", word);
  fail("expected one of {}not '{}'", expected, printable(text));
}

std::string parse_name(Text text) {
  if (text.empty()) fail("the value is empty");
  return text;
}

boost::json::object parse_json_object(Text text) {
  const boost::json::value value = try_parse_json(text, kMaxJsonDepth).value_or(nullptr);
  if (!value.is_object()) fail("expected a JSON object, not '{}'", printable(text));
  return value.get_object();
}

std::vector<std::string> parse_items(Text text) {
  const boost::json::value list = try_parse_json(text, 1).value_or(nullptr);
  const auto is_text = [](const boost::json::value& item) { return item.is_string(); };
  if (!list.is_array() || !std::ranges::all_of(list.get_array(), is_text)) {
    fail("expected a text in UTF-8, or a list of them");
  }
  std::vector<std::string> items;
  for (const boost::json::value& item : list.get_array()) items.emplace_back(item.get_string());
  return items;
}

void switch_off(Config& config, std::string_view key, Text text) {
  if (parse_boolean(text)) assign(config, key, "false");
}

}  // namespace ternd
