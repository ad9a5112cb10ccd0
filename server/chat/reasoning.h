#pragma once

#include <optional>
#include <span>

#include "server/chat/conversation.h"

namespace ternd {

// The defaults for requests that do not say. What is unset here is left to the template.
struct ReasoningDefaults {
  std::optional<bool> thinks;
  std::optional<ReasoningEffort> effort;
  std::optional<int> budget;  // in tokens
};

// Sets the kwargs `enable_thinking` and `reasoning_effort`, the latter to the nearest of the
// efforts that the template accepts. The conversation's own fields beat its kwargs, which beat
// `defaults`.
void set_reasoning_kwargs(Conversation& conversation, const ReasoningDefaults& defaults,
                          std::span<const ReasoningEffort> accepted);

// Moves a <think> block that opens the message's content into its reasoning.
void split_inline_reasoning(ChatMessage& message);

// The reasoning so far, if the message stops before its answer has begun.
std::optional<std::string> unfinished_reasoning(const ChatMessage& message);

}  // namespace ternd
