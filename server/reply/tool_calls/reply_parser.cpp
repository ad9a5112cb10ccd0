#include "server/reply/tool_calls/reply_parser.h"

#include <algorithm>
#include <utility>

#include "engine/base/json.h"
#include "server/reply/tags.h"

namespace ternd {
namespace {

using Kind = ReplyPiece::Kind;
using Next = CallOpening::Next;

bool grammar_binds_calls(const ReplyRules& rules, const ToolCatalog& tools) {
  return rules.tool_choice == ToolChoice::kRequired || rules.schema || rules.grammar ||
         !rules.tool_grammars.empty() || tools.has_strict_tool();
}

// Takes a mark between two calls in JSON, if a second one does follow.
bool take_list_mark(Lookahead& in) {
  const size_t start = in.taken();
  if ((in.take_word(",") || in.take_word(";")) && in.sees_word("{")) return true;
  in.go_back_to(start);
  return false;
}

}  // namespace

ReplyParser::ReplyParser(const ReplyFormat& format, const ReplyRules& rules,
                         const ToolCatalog& tools)
    : format_(format),
      allows_parallel_calls_(rules.parallel_calls),
      answers_in_json_(rules.schema.has_value() || rules.grammar.has_value()),
      json_depth_(rules.json_depth),
      tools_(&tools),
      is_lenient_(!grammar_binds_calls(rules, tools)),
      may_reason_again_(format.turn.has_control_tags && is_lenient_),
      markup_starts_("<" + format.turn.reasoning_closing.substr(0, 1) +
                     format.turn.answer_closing.substr(0, 1)),
      in_think_(format.thinking == Thinking::kOpen) {
  if (format.turn.has_channels) channels_.emplace(format, rules, tools, is_lenient_);
  if (!format.calls) return;
  recogniser_.emplace(*format.calls, tools, is_lenient_);
  if (!format.calls->is_bare()) markup_starts_ += format.calls->marker.front();
}

std::vector<ReplyPiece> ReplyParser::push(std::string_view text, Rest rest) {
  if (channels_) return channels_->push(text, rest);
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
    case State::kAnswerStart: return read_answer_start(text);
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
  const bool opens =
      format_.thinking != Thinking::kNever && in.take_word(format_.turn.reasoning_opening);
  if (!opens && format_.calls && format_.calls->is_bare()) in.take_word(tags::kPython);
  if (must_wait(in)) return std::nullopt;
  in_think_ = in_think_ || opens;
  if (in.taken() > 0) note_markup();
  state_ = in_think_ ? State::kProse : State::kAnswerStart;
  return in.taken();
}

ReplyParser::Taken ReplyParser::read_answer_start(std::string_view text) {
  Lookahead in(text);
  take_markup(in, markup_words(format_.turn.answer_opening));
  if (must_wait(in)) return std::nullopt;
  has_answer_opening_ = in.taken() > 0;
  if (has_answer_opening_) note_markup();
  state_ = State::kProse;
  return in.taken();
}

ReplyParser::Taken ReplyParser::read_prose(std::string_view text) {
  if (text.empty()) return std::nullopt;
  const size_t blanks = std::min(text.find_first_not_of(kBlanks), text.size());
  const bool may_meet_markup =
      in_think_ || may_reason_again_ || has_answer_opening_ || looks_for_calls();
  if (blanks > 0 && (may_meet_markup || follows_markup_)) {
    space_ += text.substr(0, blanks);
    return blanks;
  }
  if (!may_meet_markup) {
    add_words(text);
    return text.size();
  }
  const bool may_be_json_call =
      site() == CallSite::kNoProse &&
      std::string_view("{[`").find(text.front()) != std::string_view::npos;
  if (may_be_json_call || markup_starts_.find(text.front()) != std::string::npos) {
    return read_markup(text);
  }
  const std::string_view word = text.substr(0, text.find_first_of(markup_starts_ + " \t\r\n"));
  add_words(word);
  return word.size();
}

ReplyParser::Taken ReplyParser::read_markup(std::string_view text) {
  Lookahead in(text);
  if (const Taken tag = read_reasoning_tag(in)) return tag;
  const std::string& answer_closing = format_.turn.answer_closing;
  if (has_answer_opening_ && !answer_closing.empty() && in.take(answer_closing)) {
    note_markup();
    return in.taken();
  }
  const CallOpening opening =
      looks_for_calls() ? recogniser_->recognise(in, site()) : CallOpening{};
  if (must_wait(in)) return std::nullopt;
  if (opening.is_tagged && in.ran_out() && rest_ == Rest::kCutOff) {
    note_markup();
    return text.size();
  }
  const bool is_call = opening.next != Next::kNone && opening.next != Next::kUnreadable;
  if (!is_call || is_the_answer(opening, text)) {
    if (opening.next == Next::kUnreadable) ++failures_;
    add_words(text.substr(0, 1));
    return 1;
  }
  open_call(opening, text.substr(0, in.taken()));
  return in.taken();
}

// Gemma 4 may write a further block, or a closing alone, after it has begun to answer.
ReplyParser::Taken ReplyParser::read_reasoning_tag(Lookahead& in) {
  const bool closes = (in_think_ || may_reason_again_) && in.take(format_.turn.reasoning_closing);
  if (!closes && !(may_reason_again_ && in.take(format_.turn.reasoning_opening))) {
    return std::nullopt;
  }
  if (closes && !in_think_) return in.taken();
  has_words_ = is_in_code_ = false;
  in_think_ = !closes;
  note_markup();
  if (closes) state_ = State::kAnswerStart;
  return in.taken();
}

// Under a schema or a grammar, a reply is a call only if it starts as the grammar of calls does.
// From there on, keep_calls_apart holds it to that grammar.
bool ReplyParser::is_the_answer(const CallOpening& opening, std::string_view text) const {
  if (!answers_in_json_ || calls_ > 0) return false;
  if (has_answer_opening_ || (format_.calls->is_bare() && opening.next == Next::kObject))
    return true;
  return !text.starts_with(format_.calls->telling_start(opening.name));
}

void ReplyParser::open_call(const CallOpening& opening, std::string_view markup) {
  call_ = opening;
  call_.name = {};
  copier_ = JsonCopier(opening.form->spelling.quote);
  json_.clear();
  if (opening.next == Next::kObject) {
    raw_ = markup;
    state_ = State::kObject;
  } else if (begin_call(opening.name)) {
    const bool is_json = opening.next == Next::kArguments;
    if (!is_json) {
      parameters_.emplace(*opening.form, tools_->schema(opening.name), json_depth_, is_lenient_);
    }
    state_ = is_json ? State::kArguments : State::kParameters;
  }
}

ReplyParser::Taken ReplyParser::read_parameters(std::string_view text) {
  std::string json;
  const size_t taken = parameters_->read(text, rest_, json);
  emit_arguments(json);
  if (parameters_->done()) state_ = State::kAfterCall;
  return taken > 0 || parameters_->done() ? Taken(taken) : std::nullopt;
}

ReplyParser::Taken ReplyParser::read_arguments(std::string_view text) {
  const size_t sent = json_.size();
  const size_t taken = copy_json(text);
  emit_arguments(std::string_view(json_).substr(sent));
  if (!copier_.done()) return taken > 0 ? Taken(taken) : std::nullopt;
  if (!try_parse_json(json_, json_depth_)) ++failures_;
  state_ = call_.is_in_object ? State::kAfterArguments : State::kAfterCall;
  return taken;
}

ReplyParser::Taken ReplyParser::read_after_arguments(std::string_view text) {
  Lookahead in(text);
  const bool has_other_members = !in.take_word("}") && in.take_word(",");
  if (must_wait(in)) return std::nullopt;
  state_ = has_other_members ? State::kOtherMembers : State::kAfterCall;
  copier_ = JsonCopier();
  copier_.read("{", rest_, json_);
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
  if (call_.is_tagged && !copier_.done() && rest_ == Rest::kCutOff) {
    note_markup();
  } else {
    if (call_.is_tagged) ++failures_;
    add_words(raw_);
  }
  return taken;
}

// After a call that a grammar wrote, this takes the same bytes as the grammar. If it took more, it
// could find a call where the grammar saw prose.
ReplyParser::Taken ReplyParser::read_after_call(std::string_view text) {
  const CallForm& form = *call_.form;
  const bool has_list = !form.spelling.opening.empty();
  const bool is_object = call_.is_in_object || call_.next == Next::kObject;
  Lookahead in(text);
  if (!has_list && is_object && (is_lenient_ || !call_.is_tagged)) {
    take_list_mark(in);
    in.take_word("]");
  }
  Wrappers still_open = take_wrapper_ends(in, wrappers_);
  skip_markup(in, form.tail);
  const CallOpening next = has_list ? recogniser_->recognise_next(in, form) : CallOpening{};
  if (next.next == Next::kNone && !(has_list && is_object && take_list_mark(in))) {
    skip_markup(in, form.closing);
  }
  still_open = take_wrapper_ends(in, still_open);
  if (must_wait(in)) return std::nullopt;
  wrappers_ = still_open;
  state_ = State::kProse;
  if (in.ran_out() && rest_ == Rest::kCutOff) return text.size();
  if (next.next != Next::kNone) open_call(next, {});
  return in.taken();
}

size_t ReplyParser::copy_json(std::string_view text) {
  const size_t taken = copier_.read(text, rest_, json_);
  if (rest_ == Rest::kNothing) copier_.close(json_);
  return taken;
}

void ReplyParser::emit_arguments(std::string_view json) {
  add_piece(Kind::kArguments, is_lenient_ ? fitter_->push(json) : std::string(json), pieces_);
}

bool ReplyParser::call_from_object() {
  const std::optional<boost::json::value> object = try_parse_json(json_, json_depth_ + 1);
  const std::optional<WholeCall> call =
      object ? recogniser_->read_object(object->as_object(), call_, json_depth_) : std::nullopt;
  if (call && begin_call(call->name)) {
    emit_arguments(call->arguments);
    state_ = State::kAfterCall;
  }
  return call.has_value();
}

bool ReplyParser::begin_call(std::string_view name) {
  note_markup();
  if (calls_ > 0 && !allows_parallel_calls_) {
    state_ = State::kEnded;
    return false;
  }
  ++calls_;
  wrappers_.fence |= call_.wrappers.fence;
  wrappers_.tag |= call_.wrappers.tag;
  fitter_.emplace(tools_->schema(name), json_depth_);
  pieces_.push_back({Kind::kCall, std::string(name)});
  return true;
}

bool ReplyParser::looks_for_calls() const {
  if (!format_.calls) return false;
  if (in_think_) return !answers_in_json_;
  return !has_words_ || !(answers_in_json_ || format_.calls->is_bare());
}

CallSite ReplyParser::site() const {
  if (in_think_ || (is_in_code_ && !follows_markup_)) return CallSite::kQuoted;
  // A grammar knows nothing of an answer's opening, and takes it for prose.
  const bool follows_prose =
      (has_words_ && !follows_markup_) || (has_answer_opening_ && !is_lenient_);
  return follows_prose ? CallSite::kAfterProse : CallSite::kNoProse;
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
  is_in_code_ ^= std::ranges::count(words, '`') % 2 == 1;
  follows_markup_ = false;
}

void ReplyParser::add_prose(std::string_view prose) {
  add_piece(in_think_ ? Kind::kReasoning : Kind::kText, prose, pieces_);
}

}  // namespace ternd
