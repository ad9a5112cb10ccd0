#include "server/api/block_encoder.h"

#include <utility>

namespace ternd::api {

boost::json::value BlockEncoder::whole(std::span<const Event> choices, const Usage& usage) {
  const Event& choice = choices.front();
  close_any(choice.finish == Finish::kLength);
  return reply(choice, usage);
}

std::string BlockEncoder::next(const Event& event) {
  std::string events;
  if (!event.reasoning.empty()) events += add(Kind::kReasoning, event.reasoning);
  if (!event.text.empty()) events += add(Kind::kText, event.text);
  for (const CallPart& call : event.calls) events += add(Kind::kCall, call.arguments, call);
  return events;
}

std::string BlockEncoder::last(const Event& event, const Usage& usage) {
  const std::string closing = close_any(event.finish == Finish::kLength);
  return closing + end_stream(event, usage);
}

std::string BlockEncoder::add(Kind kind, std::string_view text, const CallPart& call) {
  std::string events;
  if (open_ != kind || open_call_ != call.index) {
    events = close_any(false);
    events += open_block(kind, call);
    open_ = kind;
    open_call_ = call.index;
  }
  if (!text.empty()) events += extend_block(text);
  return events;
}

std::string BlockEncoder::close_any(bool is_cut) {
  return std::exchange(open_, std::nullopt) ? close_block(is_cut) : "";
}

}  // namespace ternd::api
