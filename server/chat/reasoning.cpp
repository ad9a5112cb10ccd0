#include "server/chat/reasoning.h"

#include <algorithm>
#include <boost/json/value.hpp>
#include <cstdlib>

#include "server/reply/tags.h"

namespace ternd {
namespace {

std::string_view without_leading(std::string_view text, std::string_view characters) {
  return text.substr(std::min(text.find_first_not_of(characters), text.size()));
}

// What follows the <think> that opens `content`.
std::optional<std::string_view> after_think_tag(std::string_view content) {
  content = without_leading(content, " \n");
  if (!content.starts_with(tags::kThink)) return std::nullopt;
  return without_leading(content.substr(tags::kThink.size()), "\n");
}

// Of two efforts that are equally near, the higher wins.
ReasoningEffort nearest_effort(ReasoningEffort wanted, std::span<const ReasoningEffort> accepted) {
  const auto distance = [&](ReasoningEffort effort) {
    return std::abs(static_cast<int>(effort) - static_cast<int>(wanted));
  };
  const auto found = std::ranges::min_element(accepted.rbegin(), accepted.rend(), {}, distance);
  return accepted.empty() ? wanted : *found;
}

}  // namespace

void set_reasoning_kwargs(Conversation& conversation, const ReasoningDefaults& defaults,
                          std::span<const ReasoningEffort> accepted) {
  boost::json::object& kwargs = conversation.template_kwargs;
  // To ask for an effort is to ask for thinking, unless that is turned off in the same place.
  const auto wants_thinking = [](std::optional<bool> switched,
                                 std::optional<ReasoningEffort> asked) {
    return asked ? asked != ReasoningEffort::kNone && switched.value_or(true) : switched;
  };
  std::optional<bool> thinks = wants_thinking(conversation.thinks, conversation.effort);
  if (!thinks && !kwargs.contains("enable_thinking")) {
    thinks = wants_thinking(defaults.thinks, defaults.effort);
  }
  std::optional<ReasoningEffort> effort = conversation.effort;
  if (!effort) {
    const boost::json::value* given = kwargs.if_contains("reasoning_effort");
    if (given == nullptr) effort = defaults.effort;
    if (given != nullptr && given->is_string()) effort = find_effort(given->get_string());
  }
  if (thinks) kwargs["enable_thinking"] = *thinks;
  if (effort) {
    kwargs["reasoning_effort"] = kEffortNames[static_cast<int>(nearest_effort(*effort, accepted))];
  }
}

void split_inline_reasoning(ChatMessage& message) {
  const std::string_view block = after_think_tag(message.content).value_or("");
  const size_t close = block.find(tags::kThinkEnd);
  if (close == std::string_view::npos) return;
  std::string_view inner = block.substr(0, close);
  inner = inner.substr(0, inner.find_last_not_of('\n') + 1);
  // Some clients send the same reasoning in both places.
  if (!without_leading(message.reasoning, "\n").starts_with(inner))
    append_line(message.reasoning, inner);
  message.content =
      std::string(without_leading(block.substr(close + tags::kThinkEnd.size()), "\n"));
}

std::optional<std::string> unfinished_reasoning(const ChatMessage& message) {
  if (message.content.empty() && !message.reasoning.empty()) return message.reasoning;
  const std::optional<std::string_view> block = after_think_tag(message.content);
  if (!block || block->find(tags::kThinkEnd) != std::string_view::npos) return std::nullopt;
  return std::string(*block);
}

}  // namespace ternd
