#pragma once

#include <functional>
#include <string>
#include <vector>

#include "server/chat/conversation.h"

namespace ternd {

// What a template neither refuses, drops nor moves.
struct TemplateAbilities {
  bool system = true;          // a system message at the start
  bool late_system = true;     // one further on
  bool parallel_calls = true;  // several tool calls in one message
};

// Finds them out by rendering a few short conversations. `render` throws an Error to refuse one.
TemplateAbilities probe_abilities(const std::function<std::string(const Conversation&)>& render);

// Turns what clients send into what the template takes, with all of the text kept in order.
std::vector<ChatMessage> shape_messages(std::vector<ChatMessage> messages,
                                        const TemplateAbilities& abilities);

}  // namespace ternd
