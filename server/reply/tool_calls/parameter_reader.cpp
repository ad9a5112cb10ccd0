#include "server/reply/tool_calls/parameter_reader.h"

#include <algorithm>
#include <utility>

#include "engine/base/json.h"
#include "server/reply/tags.h"

namespace ternd {
namespace {

constexpr size_t kLongestScalarBytes = 64;

bool is_undecided(const Lookahead& in, Rest rest) { return in.ran_out() && rest != Rest::kNothing; }

// Some templates write past values as Python prints them, so their models do too.
std::string_view as_json_text(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  text = text.substr(0, text.find_last_not_of(kBlanks) + 1);
  if (text == "True") return "true";
  if (text == "False") return "false";
  return text == "None" ? "null" : text;
}

bool can_only_be_string(std::string_view start, JsonTypes types) {
  if (!types.has(JsonTypes::kString)) return false;
  if (types.bits == JsonTypes::kString) return true;
  if (start.size() <= kLongestScalarBytes) return false;
  const std::string_view first = as_json_text(start.substr(0, kLongestScalarBytes));
  return !(first.starts_with('{') && types.has(JsonTypes::kObject)) &&
         !(first.starts_with('[') && types.has(JsonTypes::kArray));
}

}  // namespace

size_t ParameterReader::read(std::string_view text, Rest rest, std::string& json) {
  size_t taken = 0;
  while (!done_) {
    const bool was_in_value = value_.has_value();
    const std::string_view next = text.substr(taken);
    const size_t step =
        was_in_value ? read_value(next, rest, json) : read_between_values(next, rest, json);
    if (step == 0 && was_in_value == value_.has_value()) break;
    taken += step;
  }
  return taken;
}

size_t ParameterReader::read_between_values(std::string_view text, Rest rest, std::string& json) {
  Lookahead in(text);
  const std::optional<std::string_view> key = in.take_name(tags::kParameter, '>');
  if (key) {
    in.take("\n");
  } else {
    in.take_word(tags::kFunctionEnd);
  }
  if (is_undecided(in, rest)) return 0;
  if (!key) {
    json += keys_.empty() ? "{}" : "}";
    done_ = true;
    return in.taken();
  }
  json += keys_.empty() ? "{\"" : ",\"";
  append_json_escaped(*key, json);
  json += "\":";
  keys_.emplace(*key);
  const JsonTypes types = parameter_types(*schema_, *key);
  value_ = Value{.key = std::string(*key),
                 .types = types.bits != 0 ? types : JsonTypes{JsonTypes::kString}};
  return in.taken();
}

size_t ParameterReader::read_value(std::string_view text, Rest rest, std::string& json) {
  const size_t plain = std::min(text.find_first_of("\n<"), text.size());
  if (text.starts_with('<') && is_inside_json_string()) {
    add_content("<", json);
    return 1;
  }
  if (plain == 0 && !text.empty()) return read_possible_tag(text, rest, json);
  add_content(text.substr(0, plain), json);
  return plain;
}

size_t ParameterReader::read_possible_tag(std::string_view text, Rest rest, std::string& json) {
  Lookahead in(text);
  const bool starts_line = in.take("\n");
  const size_t tag_start = in.taken();
  size_t length = 1;
  bool ends = false;
  if (in.take(tags::kParameterEnd)) {
    const Verdict verdict = judge_closing_tag(in, text, rest);
    if (verdict == Verdict::kUndecided) return 0;
    length = in.taken();
    ends = verdict == Verdict::kEndOfValue;
    value_->nested = std::max(value_->nested - 1, 0);
    value_->searched = 0;
  } else if (in.take(tags::kFunctionEnd)) {
    // Models sometimes leave out their last </parameter>.
    ends = in.take_word(tags::kCallEnd) && in.sees_end();
    if (ends) length = tag_start;
  } else if (starts_line && in.take("<") && in.take_name(tags::kParameter.substr(1), '>')) {
    ++value_->nested;
  }
  if (is_undecided(in, rest)) return 0;
  if (ends) {
    end_value(json);
  } else {
    add_content(text.substr(0, length), json);
  }
  return length;
}

// Nothing in a value is escaped, so only what follows a </parameter> shows whether it is real.
ParameterReader::Verdict ParameterReader::judge_closing_tag(Lookahead in, std::string_view text,
                                                            Rest rest) {
  const std::optional<std::string_view> key = in.take_name(tags::kParameter, '>');
  const bool ends_call = !key && (in.take_word(tags::kFunctionEnd) || in.take_word(tags::kCallEnd));
  const bool ends_reply = !key && !ends_call && in.sees_end();
  if (ends_call) return judge_by_later_tags(text.substr(in.taken()), rest);
  if (is_undecided(in, rest)) return Verdict::kUndecided;
  const bool is_awaited = key && !keys_.contains(*key) && parameter_types(*schema_, *key).bits != 0;
  const bool ends = ends_reply || is_awaited || (key && value_->nested == 0);
  return ends ? Verdict::kEndOfValue : Verdict::kContent;
}

// What looks like the end of the call is part of the value if another </parameter> comes that no
// new call accounts for.
ParameterReader::Verdict ParameterReader::judge_by_later_tags(std::string_view later, Rest rest) {
  for (size_t at = later.find('<', value_->searched); at != std::string_view::npos;
       at = later.find('<', at + 1)) {
    if (later.substr(at).starts_with(tags::kParameterEnd)) return Verdict::kContent;
    if (later.substr(at).starts_with(tags::kFunction) && value_->nested == 0) {
      return Verdict::kEndOfValue;
    }
  }
  value_->searched = later.size() - std::min(later.size(), tags::kParameterEnd.size());
  return rest == Rest::kToCome ? Verdict::kUndecided : Verdict::kEndOfValue;
}

void ParameterReader::add_content(std::string_view content, std::string& json) {
  if (value_->is_streaming) return append_json_escaped(content, json);
  value_->held += content;
  for (const char byte : content) {
    if (byte == '\n') value_->is_quoted = false;
    if (std::exchange(value_->follows_backslash, false)) continue;
    value_->follows_backslash = byte == '\\';
    if (byte == '"') value_->is_quoted = !value_->is_quoted;
  }
  if (can_only_be_string(value_->held, value_->types)) start_string(json);
}

// A JSON string has no line break, so a tag that starts a line still ends a malformed value.
bool ParameterReader::is_inside_json_string() const {
  if (value_->is_streaming || !value_->is_quoted) return false;
  const char first = value_->held[value_->held.find_first_not_of(kBlanks)];
  return first == '[' || first == '{';
}

// Where the schema allows a string, JSON is read only if the schema allows that very value.
bool ParameterReader::reads_as_json() const {
  const auto value = try_parse_json(as_json_text(value_->held), json_depth_);
  if (!value || !value_->types.has(JsonTypes::kString)) return value.has_value();
  if (value->is_string() && !wide_number(*value)) return false;
  return parameter_allows(*schema_, value_->key, *value) &&
         !parameter_lists(*schema_, value_->key, value_->held);
}

void ParameterReader::start_string(std::string& json) {
  json += '"';
  append_json_escaped(value_->held, json);
  value_->is_streaming = true;
}

void ParameterReader::end_value(std::string& json) {
  if (!value_->is_streaming && reads_as_json()) {
    json += as_json_text(value_->held);
  } else {
    if (!value_->is_streaming) start_string(json);
    json += '"';
  }
  value_.reset();
}

}  // namespace ternd
