#pragma once

#include <vector>

#include "server/api/field.h"
#include "server/api/picture_reader.h"
#include "server/api/responses/history.h"
#include "server/api/responses/tool_set.h"
#include "server/chat/conversation.h"

namespace ternd::api::responses {

// Items that bring further tools add them to `tools`. Throws an ApiError.
std::vector<ChatMessage> parse_input(const Field& instructions, const History& history,
                                     const Field& input, ToolSet& tools, PictureReader& pictures);

}  // namespace ternd::api::responses
