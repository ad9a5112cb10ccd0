#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "server/chat/conversation.h"
#include "server/reply/call_form.h"

namespace ternd {

// Two calls whose names, ids, keys and values cannot be mistaken for markup.
const std::vector<ToolCall>& marked_calls();

// Finds the markup in what a template wrote for the first of those calls, and for both. The second
// text is empty if the template takes only one. Returns nothing if no CallSpelling describes them.
std::optional<CallSpelling> find_call_spelling(std::string_view one, std::string_view both);

// The number of bytes of `text` that are taken by the words with which `other` also begins, or
// ends.
size_t shared_start(std::string_view text, std::string_view other);
size_t shared_end(std::string_view text, std::string_view other);

}  // namespace ternd
