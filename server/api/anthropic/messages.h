#pragma once

#include <vector>

#include "server/api/anthropic/tools.h"
#include "server/api/field.h"
#include "server/api/picture_reader.h"
#include "server/chat/conversation.h"

namespace ternd::api::anthropic {

// Throws an ApiError.
std::vector<ChatMessage> parse_messages(const Field& system, const Field& list, Tools& tools,
                                        PictureReader& pictures);

}  // namespace ternd::api::anthropic
