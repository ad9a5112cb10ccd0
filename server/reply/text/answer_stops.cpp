#include "server/reply/text/answer_stops.h"

#include <utility>

#include "server/reply/lookahead.h"
#include "server/reply/tool_calls/channel_parser.h"

namespace ternd {

AnswerStops::AnswerStops(std::span<const std::string> stops, const ReplyFormat& format)
    : matcher_(stops),
      place_(format.thinking == Thinking::kOpen ? Place::kReasoning : Place::kStart),
      turn_(format.turn),
      awaited_{turn_.reasoning_closing} {
  if (turn_.has_channels)
    awaited_ = {std::string(tags::kMessage), std::string(tags::kFinalChannel)};
  if (turn_.has_channels ? format.is_in_answer : format.thinking == Thinking::kNever) {
    place_ = Place::kAnswer;
  }
}

std::string AnswerStops::push(std::string_view text) {
  if (place_ != Place::kStart) return route(text);
  start_ += text;
  Lookahead in(start_);
  const bool opens = turn_.has_channels ? sees_header(in) : in.take_word(turn_.reasoning_opening);
  if (!opens && in.ran_out()) return {};
  place_ = opens ? Place::kReasoning : Place::kAnswer;
  return route(std::exchange(start_, {}));
}

std::string AnswerStops::finish() {
  const std::string held = matcher_.push(std::exchange(start_, {}));
  return held + matcher_.finish();
}

std::string AnswerStops::route(std::string_view text) {
  size_t passed = 0;
  while (place_ == Place::kReasoning && passed < text.size()) {
    if (latest_.size() == awaited_.back().size()) latest_.erase(0, 1);
    latest_ += text[passed++];
    if (latest_ != awaited_.back()) continue;
    latest_.clear();
    awaited_.pop_back();
    if (awaited_.empty()) place_ = turn_.has_channels ? Place::kAnswer : Place::kAfterReasoning;
  }
  if (place_ == Place::kAfterReasoning) {
    passed = text.find_first_not_of(kBlanks, passed);
    if (passed != std::string_view::npos) place_ = Place::kAnswer;
  }
  if (place_ != Place::kAnswer) return std::string(text);
  return std::string(text.substr(0, passed)) + matcher_.push(text.substr(passed));
}

}  // namespace ternd
