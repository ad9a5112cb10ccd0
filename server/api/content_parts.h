#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "server/api/field.h"
#include "server/api/picture_reader.h"

// These read the content of a message or a tool's result, in every dialect. A picture's bytes go to
// a PictureReader, if one is given and is on. Any other part that is not text throws an ApiError
// only if it `is_newest_from_user`, because clients resend their history with every turn. In older
// messages, media become a placeholder and anything else becomes its JSON.
namespace ternd::api {

struct PartPlace {
  PictureReader* pictures = nullptr;
  bool is_newest_from_user = false;
};

// What a JSON pointer leads to, or an empty string if that is no string.
std::string_view string_at(const Field& part, std::string_view pointer);

bool is_list_of_parts(const Field& content);

// Returns "text" for a string, and is empty for a part that has no type.
std::string_view part_type(const Field& part);

std::string part_text(const Field& part, const PartPlace& place = {});

// Reads a string, an array of parts (one to a line) or nothing. Other JSON in history is text.
std::string content_text(const Field& content, const PartPlace& place = {});

// A tool's result may be any data, so only what has exactly the form of a part is read as one.
std::string result_text(const Field& content, PictureReader& pictures);
std::string result_part_text(const Field& part, PictureReader& pictures);

// The JSON of a block or an item that ternd does not know, less what another service encrypted.
std::string readable_json(boost::json::value block);

// The index of the last item whose role is `user`, or else the size of `list`.
size_t newest_from_user(const Field& list);

}  // namespace ternd::api
