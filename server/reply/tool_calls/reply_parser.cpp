#include "server/reply/tool_calls/reply_parser.h"

#include <algorithm>
#include <utility>

#include "engine/base/json.h"
#include "server/reply/tags.h"

namespace ternd {
namespace {

using Kind = ReplyPiece::Kind;

// Returns a call's arguments, or nothing unless they are an object or the JSON text of one.
std::optional<std::string> arguments_of(const boost::json::object& call, int json_depth) {
  const boost::json::value* given = call.if_contains("arguments");
  if (given == nullptr) given = call.if_contains("parameters");
  if (given == nullptr && call.size() > 1) return std::nullopt;
  if (given == nullptr || given->is_null()) return "{}";
  const auto value = given->is_string() ? try_parse_json(given->get_string(), json_depth) : *given;
  if (!value || !value->is_object()) return std::nullopt;
  return json_text(*value);
}

}  // namespace

std::vector<std::string_view> reply_tags(const ReplyFormat& format) {
  using namespace tags;
  std::vector<std::string_view> found;
  if (format.syntax != CallSyntax::kNone) {
    found = {kCall, kCallEnd, kFunction, kFunctionEnd, kParameter, kParameterEnd};
  }
  if (format.thinking != Thinking::kNever) found.insert(found.end(), {kThink, kThinkEnd});
  return found;
}

ReplyParser::ReplyParser(const ReplyFormat& format, const ReplyRules& rules,
                         const ToolCatalog& tools)
    : format_(format),
      allows_parallel_calls_(rules.parallel_calls),
      answers_in_json_(rules.schema.has_value()),
      json_depth_(rules.json_depth),
      tools_(&tools),
      in_think_(format.thinking == Thinking::kOpen) {}

std::vector<ReplyPiece> ReplyParser::push(std::string_view text, Rest rest) {
  rest_ = rest;
  pending_ += text;
  size_t taken = 0;
  while (const Taken length = step(std::string_view(pending_).substr(taken))) taken += *length;
  pending_.erase(0, taken);
  if (rest != Rest::kToCome && !follows_markup_) add_prose(space_);
  if (rest == Rest::kNothing && is_inside_call()) ++failures_;
  return std::exchange(pieces_, {});
}

ReplyParser::Taken ReplyParser::step(std::string_view text) {
  switch (state_) {
    case State::kStart: return read_start(text);
    case State::kProse: return read_prose(text);
    case State::kParameters: return read_parameters(text);
    case State::kArguments: return read_arguments(text);
    case State::kAfterArguments: return read_after_arguments(text);
    case State::kOtherMembers: return read_other_members(text);
    case State::kObject: return read_object(text);
    case State::kAfterCall: return read_after_call(text);
    default: return std::nullopt;
  }
}

ReplyParser::Taken ReplyParser::read_start(std::string_view text) {
  Lookahead in(text);
  const bool opens = format_.thinking != Thinking::kNever && in.take_word(tags::kThink);
  if (!opens && format_.syntax == CallSyntax::kBareJson) in.take_word(tags::kPython);
  if (must_wait(in)) return std::nullopt;
  in_think_ = in_think_ || opens;
  if (in.taken() > 0) note_markup();
  state_ = State::kProse;
  return in.taken();
}

ReplyParser::Taken ReplyParser::read_prose(std::string_view text) {
  if (text.empty()) return std::nullopt;
  const size_t blanks = std::min(text.find_first_not_of(kBlanks), text.size());
  const bool may_meet_markup = in_think_ || looks_for_calls();
  if (blanks > 0 && (may_meet_markup || follows_markup_)) {
    space_ += text.substr(0, blanks);
    return blanks;
  }
  if (!may_meet_markup) {
    add_words(text);
    return text.size();
  }
  // JSON with no tag is a call only where no prose comes before it.
  const bool may_be_json_call =
      text.front() == '{' && !in_think_ && (!has_words_ || follows_markup_);
  if (text.front() == '<' || may_be_json_call) return read_markup(text);
  const std::string_view word = text.substr(0, text.find_first_of("< \t\r\n"));
  add_words(word);
  return word.size();
}

ReplyParser::Taken ReplyParser::read_markup(std::string_view text) {
  using enum CallOpening::Form;
  Lookahead in(text);
  if (in_think_ && in.take(tags::kThinkEnd)) {
    in_think_ = has_words_ = false;
    note_markup();
    return in.taken();
  }
  CallOpening opening =
      looks_for_calls() ? recognise_call(in, *tools_, format_.syntax) : CallOpening{};
  if (must_wait(in)) return std::nullopt;
  if (opening.is_tagged && in.ran_out() && rest_ == Rest::kCutOff) {
    note_markup();
    return text.size();
  }
  const bool is_the_answer = answers_in_json_ && !opening.is_tagged && calls_ == 0 &&
                             (format_.syntax != CallSyntax::kBareJson || opening.form == kObject);
  if (opening.form == kNone || opening.form == kUnreadable || is_the_answer) {
    if (opening.form == kUnreadable) ++failures_;
    add_words(text.substr(0, 1));
    return 1;
  }
  open_call(opening, text.substr(0, in.taken()));
  return in.taken();
}

void ReplyParser::open_call(const CallOpening& opening, std::string_view markup) {
  copier_ = {};
  json_.clear();
  if (opening.form == CallOpening::Form::kObject) {
    raw_ = markup;
    state_ = State::kObject;
  } else if (begin_call(opening.name)) {
    const bool is_json = opening.form == CallOpening::Form::kArguments;
    if (!is_json) parameters_.emplace(tools_->schema(opening.name), json_depth_);
    state_ = is_json ? State::kArguments : State::kParameters;
  }
}

ReplyParser::Taken ReplyParser::read_parameters(std::string_view text) {
  std::string json;
  const size_t taken = parameters_->read(text, rest_, json);
  emit(Kind::kArguments, json);
  if (parameters_->done()) state_ = State::kAfterCall;
  return taken > 0 || parameters_->done() ? Taken(taken) : std::nullopt;
}

ReplyParser::Taken ReplyParser::read_arguments(std::string_view text) {
  const size_t sent = json_.size();
  const size_t taken = copy_json(text);
  emit(Kind::kArguments, std::string_view(json_).substr(sent));
  if (!copier_.done()) return taken > 0 ? Taken(taken) : std::nullopt;
  if (!try_parse_json(json_, json_depth_)) ++failures_;
  state_ = State::kAfterArguments;
  return taken;
}

ReplyParser::Taken ReplyParser::read_after_arguments(std::string_view text) {
  Lookahead in(text);
  const bool has_other_members = !in.take_word("}") && in.take_word(",");
  if (must_wait(in)) return std::nullopt;
  state_ = has_other_members ? State::kOtherMembers : State::kAfterCall;
  copier_ = {};
  copier_.read("{", json_);
  return in.taken();
}

ReplyParser::Taken ReplyParser::read_other_members(std::string_view text) {
  const size_t taken = copy_json(text);
  if (copier_.done()) state_ = State::kAfterCall;
  return taken > 0 || copier_.done() ? Taken(taken) : std::nullopt;
}

ReplyParser::Taken ReplyParser::read_object(std::string_view text) {
  const size_t taken = copy_json(text);
  raw_ += text.substr(0, taken);
  if (!copier_.done() && rest_ == Rest::kToCome) return taken > 0 ? Taken(taken) : std::nullopt;
  state_ = State::kProse;
  if (call_from_object()) return taken;
  const bool is_tagged = raw_.starts_with(tags::kCall);
  if (is_tagged && !copier_.done() && rest_ == Rest::kCutOff) {
    note_markup();
  } else {
    if (is_tagged) ++failures_;
    add_words(raw_);
  }
  return taken;
}

ReplyParser::Taken ReplyParser::read_after_call(std::string_view text) {
  Lookahead in(text);
  if ((in.take_word(",") || in.take_word(";")) && !in.sees_word("{")) in.go_back_to(0);
  in.take_word("]");
  in.take_word(tags::kCallEnd);
  if (must_wait(in)) return std::nullopt;
  state_ = State::kProse;
  return in.ran_out() && rest_ == Rest::kCutOff ? text.size() : in.taken();
}

size_t ReplyParser::copy_json(std::string_view text) {
  const size_t taken = copier_.read(text, json_);
  if (rest_ == Rest::kNothing) copier_.close(json_);
  return taken;
}

bool ReplyParser::call_from_object() {
  const std::optional<boost::json::value> call = try_parse_json(json_, json_depth_ + 1);
  const boost::json::value* name = call ? call->as_object().if_contains("name") : nullptr;
  if (name == nullptr || !name->is_string()) return false;
  const bool is_tagged = raw_.starts_with(tags::kCall);
  if (!(is_tagged ? tools_->accepts_name(name->get_string()) : tools_->offers(name->get_string())))
    return false;
  const std::optional<std::string> arguments = arguments_of(call->get_object(), json_depth_);
  if (arguments && begin_call(name->get_string())) {
    emit(Kind::kArguments, *arguments);
    state_ = State::kAfterCall;
  }
  return arguments.has_value();
}

bool ReplyParser::begin_call(std::string_view name) {
  note_markup();
  if (calls_ > 0 && !allows_parallel_calls_) {
    state_ = State::kEnded;
    return false;
  }
  ++calls_;
  pieces_.push_back({Kind::kCall, std::string(name)});
  return true;
}

bool ReplyParser::looks_for_calls() const {
  if (format_.syntax == CallSyntax::kNone) return false;
  if (in_think_) return !answers_in_json_;
  return !has_words_ || !(answers_in_json_ || format_.syntax == CallSyntax::kBareJson);
}

void ReplyParser::note_markup() {
  space_.clear();
  follows_markup_ = true;
}

// White space after markup stays only where it keeps two runs of prose apart.
void ReplyParser::add_words(std::string_view words) {
  if (has_words_ || !follows_markup_) add_prose(space_);
  space_.clear();
  add_prose(words);
  has_words_ = true;
  follows_markup_ = false;
}

void ReplyParser::add_prose(std::string_view prose) {
  emit(in_think_ ? Kind::kReasoning : Kind::kText, prose);
}

void ReplyParser::emit(Kind kind, std::string_view text) {
  if (text.empty()) return;
  if (pieces_.empty() || pieces_.back().kind != kind) pieces_.push_back({kind});
  pieces_.back().text += text;
}

}  // namespace ternd
