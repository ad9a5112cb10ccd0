#include "server/reply/tool_calls/parameter_reader.h"

#include <algorithm>
#include <utility>

#include "engine/base/json.h"
#include "server/reply/tool_calls/value_fitter.h"

namespace ternd {
namespace {

constexpr size_t kLongestScalarBytes = 64;

bool is_undecided(const Lookahead& in, Rest rest) { return in.ran_out() && rest != Rest::kNothing; }

// Some templates write past values as Python prints them, so their models do too.
std::string_view as_json_text(std::string_view text) {
  return without_python_constant(without_blanks(text));
}

bool can_only_be_string(std::string_view start, JsonTypes types) {
  if (!types.has(JsonTypes::kString)) return false;
  if (types.bits == JsonTypes::kString) return true;
  if (start.size() <= kLongestScalarBytes) return false;
  const std::string_view first = as_json_text(start.substr(0, kLongestScalarBytes));
  return !(first.starts_with('{') && types.has(JsonTypes::kObject)) &&
         !(first.starts_with('[') && types.has(JsonTypes::kArray));
}

// A parameter that the schema does not list is a string, unless its form says otherwise.
JsonTypes types_to_read(JsonTypes allowed, std::optional<bool> is_string) {
  if (allowed.bits == 0) allowed.bits = is_string ? JsonTypes::kAll : JsonTypes::kString;
  if (!is_string) return allowed;
  const unsigned said = *is_string ? JsonTypes::kString : JsonTypes::kAll & ~JsonTypes::kString;
  return (allowed.bits & said) != 0 ? JsonTypes{allowed.bits & said} : allowed;
}

}  // namespace

std::optional<ParameterKey> take_parameter_key(Lookahead& in, const CallForm& form,
                                               bool is_lenient) {
  const bool says_type = form.string_key != form.other_key;
  const bool is_attribute = !in.sees_word(form.string_key[0]);
  if (const auto name = take_markup(in, form.string_key, is_lenient)) {
    return ParameterKey{*name, says_type ? std::optional(true) : std::nullopt, is_attribute};
  }
  const auto name = says_type ? take_markup(in, form.other_key, is_lenient) : std::nullopt;
  return name ? std::optional(ParameterKey{*name, false, is_attribute}) : std::nullopt;
}

ParameterReader::ParameterReader(const CallForm& form, const boost::json::value& schema,
                                 int json_depth, bool is_lenient)
    : form_(&form),
      schema_(&schema),
      json_depth_(json_depth),
      is_lenient_(is_lenient),
      tag_starts_{'\n', '<', form.value_end.front(), form.name_marker.front()} {}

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
  const std::optional<ParameterKey> key = take_parameter_key(in, *form_, is_lenient_);
  if (!key) {
    take_any_word(in, form_->end);
  } else if (form_->spelling.parameters->before_string.ends_with('\n')) {
    in.take("\n");
  }
  if (is_undecided(in, rest)) return 0;
  if (!key) {
    json += has_members_ ? "}" : "{}";
    done_ = true;
    return 0;
  }
  keys_.emplace(key->name);
  value_ = Value{.key = std::string(key->name),
                 .types = types_to_read(parameter_types(*schema_, key->name), key->is_string),
                 .has_attribute_key = key->is_attribute};
  return in.taken();
}

size_t ParameterReader::read_value(std::string_view text, Rest rest, std::string& json) {
  size_t plain = std::min(text.find_first_of(tag_starts_), text.size());
  if (plain == 0 && !text.empty()) {
    if (text.starts_with('\n') || !is_inside_json_string()) {
      return read_possible_tag(text, rest, json);
    }
    plain = 1;
  }
  add_content(text.substr(0, plain), json);
  return plain;
}

size_t ParameterReader::read_possible_tag(std::string_view text, Rest rest, std::string& json) {
  Lookahead in(text);
  const bool starts_line = in.take("\n");
  const bool may_close =
      !starts_line || form_->spelling.parameters->value_closing.starts_with('\n');
  const size_t tag_start = in.taken();
  const auto sees = [&](std::string_view start) {
    const bool found = in.take(start);
    in.go_back_to(tag_start);
    return found;
  };
  size_t length = 1;
  Verdict verdict = Verdict::kContent;
  if (may_close && in.take(form_->value_end)) {
    verdict = judge_closing_tag(in, text, rest);
    if (verdict == Verdict::kUndecided) return 0;
    length = in.taken();
    value_->nested = std::max(value_->nested - 1, 0);
  } else if (!form_->end.empty() && sees(form_->end[0])) {
    // Models sometimes leave out their last closing tag.
    if (take_markup(in, form_->end) && in.sees_end()) {
      verdict = Verdict::kEndOfValue;
      length = tag_start;
    }
  } else if (sees(form_->name_marker)) {
    value_->has_its_closing = true;  // it quotes a call, so its keys prove nothing
  } else if (starts_line && sees(form_->string_key[0].substr(0, 1))) {
    const std::optional<ParameterKey> key = take_later_key(in, false);
    if (is_undecided(in, rest)) return 0;
    if (key) verdict = judge_inner_key(key->name, text.substr(in.taken()), rest);
  }
  if (verdict == Verdict::kUndecided || is_undecided(in, rest)) return 0;
  if (verdict == Verdict::kEndOfValue) {
    end_value(json);
  } else {
    value_->searched = 0;
    value_->spare_closings = 0;
    add_content(text.substr(0, length), json);
  }
  return length;
}

// Many XML files have <parameter name="KEY">. So unless this value's own key was spelt so, that is
// a key only if it is awaited, and follows a closing tag that starts a line.
std::optional<ParameterKey> ParameterReader::take_later_key(Lookahead& in,
                                                            bool follows_closing_line) const {
  const size_t start = in.taken();
  const std::optional<ParameterKey> key = take_parameter_key(in, *form_, is_lenient_);
  if (!key || !key->is_attribute || value_->has_attribute_key ||
      (follows_closing_line && is_awaited(key->name))) {
    return key;
  }
  in.go_back_to(start);
  return std::nullopt;
}

// Nothing in a value is escaped, so only what follows a closing tag shows whether it is real.
ParameterReader::Verdict ParameterReader::judge_closing_tag(Lookahead in, std::string_view text,
                                                            Rest rest) {
  const std::optional<ParameterKey> key = take_later_key(in, text.starts_with('\n'));
  const bool ends_call = !key && take_any_word(in, form_->end);
  const bool ends_reply = !key && !ends_call && in.sees_end();
  if (is_undecided(in, rest)) return Verdict::kUndecided;
  if (ends_call) return judge_by_later_tags(text.substr(in.taken()), rest, false);
  const bool ends = ends_reply || (key && (value_->nested == 0 || is_awaited(key->name)));
  return ends ? Verdict::kEndOfValue : Verdict::kContent;
}

// A key that starts a line is part of the value, unless the model has left out the closing tag.
ParameterReader::Verdict ParameterReader::judge_inner_key(std::string_view key,
                                                          std::string_view later, Rest rest) {
  if (is_lenient_ && !value_->has_its_closing && value_->nested == 0 && is_awaited(key)) {
    const Verdict verdict = judge_by_later_tags(later, rest, true);
    if (verdict != Verdict::kContent) return verdict;
    value_->has_its_closing = true;
  }
  ++value_->nested;
  return Verdict::kContent;
}

// What looks like the value's end is part of it if a closing tag comes that neither a new call nor,
// if it `follows_key`, a key accounts for.
ParameterReader::Verdict ParameterReader::judge_by_later_tags(std::string_view later, Rest rest,
                                                              bool follows_key) {
  for (size_t& at = value_->searched;
       (at = std::min(later.find_first_of(tag_starts_, at), later.size())) < later.size(); ++at) {
    Lookahead in(later.substr(at));
    if (in.take(form_->value_end)) {
      if (++value_->spare_closings > (follows_key ? 1 : 0)) return Verdict::kContent;
    } else if (follows_key && in.take(form_->string_key[0])) {
      --value_->spare_closings;
    } else if (in.take(form_->name_marker) && value_->nested == 0) {
      return Verdict::kEndOfValue;
    } else if (in.ran_out() && rest == Rest::kToCome) {
      return Verdict::kUndecided;
    }
  }
  return rest == Rest::kToCome ? Verdict::kUndecided : Verdict::kEndOfValue;
}

bool ParameterReader::is_awaited(std::string_view key) const {
  return !keys_.contains(key) && parameter_types(*schema_, key).bits != 0;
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
std::optional<std::string> ParameterReader::as_json() const {
  if (!value_->types.has(JsonTypes::kString)) return mended_json(value_->held, json_depth_);
  const std::string_view json = as_json_text(value_->held);
  const auto value = try_parse_json(json, json_depth_);
  const bool is_json = value && json_type_of(*value) != JsonTypes::kString &&
                       parameter_allows(*schema_, value_->key, *value) &&
                       !parameter_lists(*schema_, value_->key, value_->held);
  return is_json ? std::optional(std::string(json)) : std::nullopt;
}

void ParameterReader::start_member(std::string& json) {
  json += std::exchange(has_members_, true) ? ",\"" : "{\"";
  append_json_escaped(value_->key, json);
  json += "\":";
}

void ParameterReader::start_string(std::string& json) {
  start_member(json);
  json += '"';
  append_json_escaped(value_->held, json);
  value_->is_streaming = true;
}

// An empty value that cannot be a string is a model's way to leave the parameter out.
void ParameterReader::end_value(std::string& json) {
  if (value_->is_streaming) {
    json += '"';
  } else if (const std::optional<std::string> value = as_json()) {
    start_member(json);
    json += *value;
  } else if (value_->types.has(JsonTypes::kString) || !without_blanks(value_->held).empty()) {
    start_string(json);
    json += '"';
  }
  value_.reset();
}

}  // namespace ternd
