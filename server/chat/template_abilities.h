#pragma once

#include <functional>
#include <string>
#include <vector>

#include "server/chat/conversation.h"
#include "server/reply/reply_format.h"

namespace ternd {

// What a template neither refuses, drops nor moves.
struct TemplateAbilities {
  bool system = true;                     // a system message at the start
  bool system_at_any_end = true;          // also if the last message is not the user's
  bool late_system = true;                // a system message further on
  bool no_user = true;                    // a conversation with no user message
  bool any_order = true;                  // turns that do not alternate
  bool reasoning = true;                  // that of the last message
  bool tools = true;                      // their definitions, if its calls can be parsed
  bool calls = true;                      // past calls and their results
  bool parallel_calls = true;             // several calls in one message
  bool text_beside_calls = true;          // in the message that makes them
  bool any_call_id = true;                // Mistral's templates take only ids of nine characters
  CallSyntax syntax = CallSyntax::kNone;  // with `tools`
  std::vector<ReasoningEffort> efforts;   // as `reasoning_effort`, in rising order
};

// Throws an Error to refuse a conversation.
using RenderProbe = std::function<std::string(const Conversation&)>;

// Finds them out by rendering a few short conversations.
TemplateAbilities probe_abilities(const RenderProbe& render);

}  // namespace ternd
