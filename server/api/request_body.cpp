#include "server/api/request_body.h"

#include <algorithm>

namespace ternd::api {
namespace {

// `rest` follows an opening quote, and is left past the closing one. Gives what lies between them.
std::string_view take_json_string(std::string_view& rest) {
  size_t end = 0;
  while (end < rest.size() && rest[end] != '"') end += rest[end] == '\\' ? 2 : 1;
  const std::string_view text = rest.substr(0, end);
  rest.remove_prefix(std::min(end + 1, rest.size()));
  return text;
}

// Too many, since it does not tell the inner strings apart. An escape may stand for a comma.
int64_t count_values_in_string(std::string_view text) {
  int64_t values = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '[' || c == '{') values += kValuesPerContainer;
    if (c == ',' || (c == '\\' && text.substr(i, 4) == "\\u00")) ++values;
  }
  return values;
}

}  // namespace

int64_t count_json_values(std::string_view body) {
  int64_t values = 0;
  std::string_view last_string;
  std::string_view key;  // of the value that comes next
  while (!body.empty()) {
    const char c = body.front();
    body.remove_prefix(1);
    if (c == ':') {
      key = last_string;
    } else if (c == '"') {
      last_string = take_json_string(body);
      // Escapes could spell that key too.
      if (key == "arguments" || key.find('\\') != std::string_view::npos) {
        values += count_values_in_string(last_string);
      }
      key = {};
    } else if (c == ',' || c == '[' || c == '{') {
      values += c == ',' ? 1 : kValuesPerContainer;
      key = {};
    }
  }
  return values;
}

}  // namespace ternd::api
