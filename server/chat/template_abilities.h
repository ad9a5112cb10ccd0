#pragma once

#include <functional>
#include <string>
#include <vector>

#include "server/chat/conversation.h"
#include "server/tools/reply_format.h"

namespace ternd {

// What a template neither refuses, drops nor moves.
struct TemplateAbilities {
  bool system = true;                     // a system message at the start
  bool late_system = true;                // one further on
  bool no_user = true;                    // a conversation with no user message
  bool any_order = true;                  // turns that do not alternate
  bool reasoning = true;                  // that of the last message
  bool tools = true;                      // their definitions
  bool calls = true;                      // past calls and their results
  bool parallel_calls = true;             // several calls in one message
  bool any_call_id = true;                // Mistral's templates take only ids of nine characters
  CallSyntax syntax = CallSyntax::kNone;  // with `tools`, if it is one that can be parsed
  std::vector<ReasoningEffort> efforts;   // as `reasoning_effort`, in rising order
};

// Throws an Error to refuse a conversation.
using RenderProbe = std::function<std::string(const Conversation&)>;

// Finds them out by rendering a few short conversations.
TemplateAbilities probe_abilities(const RenderProbe& render);

}  // namespace ternd
