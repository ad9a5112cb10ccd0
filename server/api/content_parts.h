#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "server/api/field.h"

// The content of a message or a tool's result, in every dialect. Clients resend their history for
// ever, so a part that is not text throws an ApiError only if it `is_newest_from_user`. Otherwise
// media become a placeholder, and anything else its JSON.
namespace ternd::api {

bool is_list_of_parts(const Field& content);

// Empty if it has none, and "text" for a string.
std::string_view part_type(const Field& part);

std::string part_text(const Field& part, bool is_newest_from_user);

// Of a string, of an array of parts, or of nothing. In history, other JSON stands for itself.
std::string content_text(const Field& content, bool is_newest_from_user = false);

// A tool's result may be any data, so only what has exactly the form of a part is read as one.
std::string result_text(const Field& content);
std::string result_part_text(const Field& part);

// The JSON of a block or an item that ternd does not know, less what another service encrypted.
std::string readable_json(boost::json::value block);

// The index of the last item whose role is `user`, or else the size of `list`.
size_t newest_from_user(const Field& list);

}  // namespace ternd::api
