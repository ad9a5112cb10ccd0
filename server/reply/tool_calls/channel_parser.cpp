#include "server/reply/tool_calls/channel_parser.h"

#include <algorithm>
#include <utility>

#include "engine/base/json.h"
#include "server/reply/tags.h"

namespace ternd {
namespace {

constexpr size_t kLongestHeader = 512;

// The word that follows the last `mark` in a header.
std::string_view header_word(std::string_view header, std::string_view mark) {
  const size_t at = header.rfind(mark);
  if (at == std::string_view::npos) return {};
  const std::string_view rest = without_blanks(header.substr(at + mark.size()));
  return rest.substr(0, rest.find_first_of(" \t\r\n<"));
}

}  // namespace

bool sees_header(Lookahead& in) {
  return std::ranges::any_of(
      std::initializer_list<std::string_view>{tags::kStart, tags::kChannel, tags::kConstrain,
                                              tags::kMessage, tags::kRecipient},
      [&](std::string_view word) { return in.sees_word(word); });
}

ChannelParser::ChannelParser(const ReplyFormat& format, const ReplyRules& rules,
                             const ToolCatalog& tools, bool is_lenient)
    : tools_(&tools),
      looks_for_calls_(format.calls != nullptr),
      allows_parallel_calls_(rules.parallel_calls),
      limits_answer_(rules.schema.has_value() || rules.grammar.has_value()),
      is_lenient_(is_lenient),
      json_depth_(rules.json_depth) {
  limits_answer_ = limits_answer_ && rules.tool_choice != ToolChoice::kRequired;
  if (format.thinking == Thinking::kOpen) open_body("analysis");
  if (format.is_in_answer) open_body("final");
}

std::vector<ReplyPiece> ChannelParser::push(std::string_view text, Rest rest) {
  rest_ = rest;
  pending_ += text;
  size_t taken = 0;
  while (const Taken length = step(std::string_view(pending_).substr(taken))) taken += *length;
  pending_.erase(0, taken);
  if (rest == Rest::kNothing && is_inside_call()) ++failures_;
  return std::exchange(pieces_, {});
}

ChannelParser::Taken ChannelParser::step(std::string_view text) {
  switch (state_) {
    case State::kStart: return read_start(text);
    case State::kHeader: return read_header(text);
    case State::kBeforeArguments: return read_before_arguments(text);
    case State::kArguments: return read_arguments(text);
    case State::kBody: return read_body(text);
    default: return std::nullopt;
  }
}

// A model that writes no header is answering.
ChannelParser::Taken ChannelParser::read_start(std::string_view text) {
  Lookahead in(text);
  if (sees_header(in)) {
    state_ = State::kHeader;
  } else if (must_wait(in)) {
    return std::nullopt;
  } else {
    open_body("final");
  }
  return 0;
}

ChannelParser::Taken ChannelParser::read_header(std::string_view text) {
  const std::string_view window = text.substr(0, kLongestHeader);
  const size_t end = std::min(window.find(tags::kMessage), window.find(tags::kMessageEnd));
  const std::string_view header = window.substr(0, end);
  if (end == std::string_view::npos && window.size() < kLongestHeader && rest_ != Rest::kNothing) {
    return std::nullopt;
  }
  if (!window.substr(header.size()).starts_with(tags::kMessage)) return read_broken_header(header);

  open_body(header_word(header, tags::kChannel));
  std::string_view recipient = header_word(header, tags::kRecipient);
  if (!recipient.empty() && recipient != "assistant" && recipient != "user") {
    if (recipient.starts_with(tags::kFunctions)) recipient.remove_prefix(tags::kFunctions.size());
    tool_ = recipient;
    state_ = State::kBeforeArguments;
  }
  return end + tags::kMessage.size();
}

// Now and then the model goes on from a channel's name with no <|message|>. What it wrote is kept.
ChannelParser::Taken ChannelParser::read_broken_header(std::string_view header) {
  Lookahead in(header);
  if (in.take_word(tags::kStart)) in.take_word("assistant");
  in.take_word(tags::kChannel);
  const bool is_analysis = in.take_word("analysis");
  if (!is_analysis && !in.take_word("final")) in.take_word("commentary");
  in.skip_space();
  open_body(is_analysis ? "analysis" : "commentary");
  return in.taken();
}

ChannelParser::Taken ChannelParser::read_before_arguments(std::string_view text) {
  Lookahead in(text);
  const bool has_object = in.sees_word("{");
  const bool is_empty = !has_object && in.sees_end();
  if (must_wait(in) || (is_empty && rest_ == Rest::kCutOff)) return std::nullopt;
  state_ = State::kBody;
  if (!looks_for_calls_ || !tools_->accepts_name(tool_) || !(has_object || is_empty)) {
    ++failures_;
    return 0;
  }
  if (calls_++ > 0 && !allows_parallel_calls_) {
    state_ = State::kEnded;
    return 0;
  }
  is_in_analysis_ = false;
  pieces_.push_back({ReplyPiece::Kind::kCall, tool_});
  if (is_empty) {
    add_piece(ReplyPiece::Kind::kArguments, "{}", pieces_);
    return text.size();
  }
  fitter_.emplace(tools_->schema(tool_), json_depth_);
  copier_ = JsonCopier();
  json_.clear();
  state_ = State::kArguments;
  return text.find('{');
}

ChannelParser::Taken ChannelParser::read_arguments(std::string_view text) {
  const size_t sent = json_.size();
  const size_t taken = copier_.read(text, rest_, json_);
  if (rest_ == Rest::kNothing) copier_.close(json_);
  const std::string added = json_.substr(sent);
  add_piece(ReplyPiece::Kind::kArguments, is_lenient_ ? fitter_->push(added) : added, pieces_);
  if (!copier_.done()) return taken > 0 ? Taken(taken) : std::nullopt;
  if (!try_parse_json(json_, json_depth_)) ++failures_;
  open_body("commentary");
  return taken;
}

ChannelParser::Taken ChannelParser::read_body(std::string_view text) {
  if (text.empty()) return std::nullopt;
  size_t length = body_may_end_ ? std::min(text.find('<'), text.size()) : text.size();
  if (length == 0) {
    // Where no header follows the tag, the model is only quoting it.
    Lookahead in(text);
    const bool ends = in.take(tags::kMessageEnd) && (sees_header(in) || in.sees_end());
    if (must_wait(in)) return std::nullopt;
    if (ends) {
      is_in_analysis_ = false;
      state_ = State::kHeader;
      return in.taken();
    }
    length = 1;
  }
  add_prose(text.substr(0, length));
  return length;
}

void ChannelParser::open_body(std::string_view channel) {
  is_in_analysis_ = channel == "analysis";
  body_may_end_ = !limits_answer_ || channel != "final";
  body_has_words_ = false;
  state_ = State::kBody;
}

// A blank line keeps two messages of one kind apart.
void ChannelParser::add_prose(std::string_view prose) {
  const auto kind = is_in_analysis_ ? ReplyPiece::Kind::kReasoning : ReplyPiece::Kind::kText;
  if (!body_has_words_) {
    if (calls_ > 0) prose.remove_prefix(std::min(prose.find_first_not_of(kBlanks), prose.size()));
    if (prose.empty()) return;
    if (std::exchange(is_in_analysis_ ? has_reasoning_ : has_text_, true)) {
      add_piece(kind, "\n\n", pieces_);
    }
  }
  body_has_words_ = true;
  add_piece(kind, prose, pieces_);
}

}  // namespace ternd
