#pragma once

#include <vector>

#include "server/chat/conversation.h"
#include "server/chat/template_abilities.h"

namespace ternd {

// Turns what clients send into what the template takes, with all of the text kept in order.
std::vector<ChatMessage> shape_messages(std::vector<ChatMessage> messages,
                                        const TemplateAbilities& abilities);

}  // namespace ternd
