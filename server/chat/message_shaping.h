#pragma once

#include <vector>

#include "server/chat/conversation.h"
#include "server/chat/template_abilities.h"

namespace ternd {

// Joins each system message that stands among calls and results to the nearest result, for a
// template that takes no late system message. As a user message it would end the model's turn, and
// templates drop the reasoning of turns that have ended.
void fold_system_into_results(std::vector<ChatMessage>& messages);

// Turns what clients send into what the template takes, with all of the text kept in order.
std::vector<ChatMessage> shape_messages(std::vector<ChatMessage> messages,
                                        const TemplateAbilities& abilities);

}  // namespace ternd
