#include "server/api/request_body.h"

#include <algorithm>
#include <charconv>

#include "engine/base/utf8.h"
#include "server/api/field.h"
#include "server/base/api_error.h"

namespace ternd::api {
namespace {

namespace json = boost::json;

// Takes a string's content and its closing quote from `rest`, and returns the content.
std::string_view take_json_string(std::string_view& rest) {
  size_t end = 0;
  while (end < rest.size() && rest[end] != '"') end += rest[end] == '\\' ? 2 : 1;
  const std::string_view text = rest.substr(0, end);
  rest.remove_prefix(std::min(end + 1, rest.size()));
  return text;
}

// Overestimates the values in JSON text that is itself inside a string. Marks within its own
// strings count too, and so does each escape that could stand for a comma.
int64_t count_values_in_string(std::string_view text) {
  int64_t values = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '[' || c == '{') values += kValuesPerContainer;
    if (c == ',' || (c == '\\' && text.substr(i, 4) == "\\u00")) ++values;
  }
  return values;
}

constexpr size_t kEscapeBytes = 6;
constexpr unsigned kHighHalf = 0xD800;
constexpr unsigned kLowHalf = 0xDC00;

// Returns kHighHalf or kLowHalf if `text` starts with the escape of such a surrogate.
unsigned half_at(std::string_view text) {
  unsigned unit = 0;
  if (text.size() >= kEscapeBytes && text.starts_with("\\u")) {
    std::from_chars(text.data() + 2, text.data() + kEscapeBytes, unit, 16);
  }
  return unit & 0xFC00;
}

// Replaces each escape of half a surrogate pair by that of U+FFFD. JavaScript writes such halves
// when it cuts a string in the middle of an emoji.
std::string replace_lone_surrogates(std::string_view text) {
  std::string mended(text);
  for (size_t at = text.find('\\'); at != std::string_view::npos; at = text.find('\\', at + 2)) {
    const unsigned half = half_at(text.substr(at));
    if (half == kHighHalf && half_at(text.substr(at + kEscapeBytes)) == kLowHalf) {
      at += kEscapeBytes;
    } else if (half == kHighHalf || half == kLowHalf) {
      mended.replace(at, kEscapeBytes, "\\ufffd");
    }
  }
  return mended;
}

json::value parse_text(std::string_view text, int max_depth, bool allow_invalid_utf8,
                       boost::system::error_code& error) {
  json::parse_options options;
  options.max_depth = max_depth;
  options.allow_invalid_utf8 = allow_invalid_utf8;
  return parse_json(text, error, options);
}

// Names the member that holds invalid UTF-8, which the strict parser's error does not do.
void refuse_member_with_invalid_utf8(std::string_view body, int max_depth) {
  boost::system::error_code error;
  const json::value root = parse_text(body, max_depth, true, error);
  if (error || !root.is_object()) return;
  for (const auto& member : root.get_object()) {
    if (!is_valid_utf8(json_text(member.value()))) {
      Field(root)[member.key()].refuse("is not valid UTF-8");
    }
  }
}

}  // namespace

json::value parse_body(std::string_view body, int max_depth) {
  boost::system::error_code error;
  json::value root = parse_text(body, max_depth, false, error);
  if (error == json::error::too_deep) {
    throw ApiError(
        400, "invalid_json",
        fmt::format("The body is nested more than {} levels deep (limits.json_depth).", max_depth));
  }
  if (error) {
    // Lone surrogates are mended in a conversation, because every later turn would repeat them.
    std::optional<json::value> mended = try_parse_json(replace_lone_surrogates(body), max_depth);
    const json::object* members = mended ? mended->if_object() : nullptr;
    if (members && (members->contains("messages") || members->contains("input")))
      return std::move(*mended);
    refuse_member_with_invalid_utf8(body, max_depth);
    throw ApiError(400, "invalid_json", fmt::format("The body is not JSON: {}.", error.message()));
  }
  if (!root.is_object()) throw ApiError(400, "invalid_json", "The body must be a JSON object.");
  return root;
}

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
