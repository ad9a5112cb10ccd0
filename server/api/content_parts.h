#pragma once

#include <cstddef>
#include <string>

#include "server/api/field.h"

// The content of a message or a tool's result, on /v1/responses and /v1/messages. A part that is
// not text throws an ApiError if it `is_newest_from_user`, and otherwise becomes a placeholder.
namespace ternd::api {

std::string part_text(const Field& part, bool is_newest_from_user);

// Of a string, of an array of parts, or of nothing. In history, other JSON stands for itself.
std::string content_text(const Field& content, bool is_newest_from_user = false);

// The index of the last item whose role is `user`, or else the size of `list`.
size_t newest_from_user(const Field& list);

}  // namespace ternd::api
