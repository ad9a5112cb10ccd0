#pragma once

#include <string>

#include "server/chat/conversation.h"
#include "server/chat/reasoning.h"

namespace ternd {

// The text that the reply's answer goes on from. It is empty if the reply starts a new turn.
inline std::string continued_answer(const Conversation& conversation) {
  if (!conversation.continues_answer || conversation.messages.empty()) return "";
  ChatMessage last = conversation.messages.back();
  if (last.role != Role::kAssistant || !last.tool_calls.empty()) return "";
  if (unfinished_reasoning(last)) return "";
  split_inline_reasoning(last);
  return last.content;
}

}  // namespace ternd
