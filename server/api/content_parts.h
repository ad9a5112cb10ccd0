#pragma once

#include <cstddef>
#include <string>

#include "server/api/field.h"

// The content of a message or a tool's result, in every dialect. Clients resend their history for
// ever, so a part that is not text throws an ApiError only if it `is_newest_from_user`, and
// otherwise becomes a placeholder.
namespace ternd::api {

bool is_list_of_parts(const Field& content);

std::string part_text(const Field& part, bool is_newest_from_user);

// Of a string, of an array of parts, or of nothing. In history, other JSON stands for itself.
std::string content_text(const Field& content, bool is_newest_from_user = false);

// The index of the last item whose role is `user`, or else the size of `list`.
size_t newest_from_user(const Field& list);

}  // namespace ternd::api
