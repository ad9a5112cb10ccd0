#include "server/api/content_parts.h"

#include <fmt/core.h>

#include <algorithm>
#include <initializer_list>
#include <optional>

#include "engine/base/json.h"
#include "server/base/api_error.h"
#include "server/chat/conversation.h"

namespace ternd::api {
namespace {

namespace json = boost::json;

bool is_among(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, word) != words.end();
}

bool is_part(const json::value& item) {
  const json::object* members = item.if_object();
  return members ? members->contains("type") || members->contains("text") : Field(item).is_string();
}

bool is_text_type(std::string_view type) { return type == "text" || type.ends_with("_text"); }

std::optional<std::string_view> medium_of(std::string_view type) {
  if (type == "document" || type == "resource") return "file";
  if (type == "computer_screenshot") return "image";
  for (const std::string_view medium : {"image", "audio", "video", "file"}) {
    if (type.find(medium) != std::string_view::npos) return medium;
  }
  return std::nullopt;
}

// Ordinary data can have a type such as "file" too, so most types count only beside a medium's
// bytes or its address.
bool holds_medium(const Field& part) {
  const std::string_view type = part_type(part);
  if (!medium_of(type)) return false;
  if (is_among(type, {"image_url", "audio_url", "video_url", "input_image", "input_audio",
                      "input_video", "input_file", "computer_screenshot"})) {
    return true;
  }
  const auto has = [&](std::string_view pointer) { return !string_at(part, pointer).empty(); };
  const bool has_typed_data =
      has("/data") && (has("/mimeType") || has("/mime_type") || has("/mediaType"));
  return has_typed_data || has("/base64") || has("/file/file_data") || has("/file/file_id") ||
         has("/resource/blob") || string_at(part, "/url").starts_with("data:") ||
         string_at(part, "/image").starts_with("data:") ||
         is_among(string_at(part, "/source/type"), {"base64", "url", "file"});
}

// The member that holds the text of a search result or a document. Unset for any other part.
Field quoted_body(const Field& part) {
  const std::string_view type = part_type(part);
  const std::string_view form = string_at(part, "/source/type");
  if (type == "search_result") return part["content"];
  if (type == "document" && form == "text") return part["source"]["data"];
  if (type == "document" && form == "content") return part["source"]["content"];
  return Field();
}

std::string quoted_text(const Field& part, const PartPlace& place) {
  std::string text;
  for (const char* heading : {"/title", "/source", "/context"}) {
    append_line(text, string_at(part, heading));
  }
  append_line(text, content_text(quoted_body(part), place));
  return text;
}

bool is_only_text(const Field& part) {
  if (!part.is_object() || !part["text"].is_string()) return false;
  if (part["type"] && !is_text_type(part_type(part))) return false;
  return std::ranges::all_of(part.object(), [&](const json::key_value_pair& member) {
    const bool is_bookkeeping =
        part["type"] && is_among(member.key(), {"citations", "annotations", "logprobs", "id",
                                                "index", "extras", "_meta", "providerOptions"});
    return is_bookkeeping || member.value().is_null() ||
           is_among(member.key(), {"type", "text", "cache_control"});
  });
}

// A search tool's own data may have the type "search_result" too, with more in it.
bool is_only_quotation(const Field& part) {
  if (!quoted_body(part)) return false;
  const bool has_own_source = part_type(part) == "document";
  return std::ranges::all_of(part.object(), [&](const json::key_value_pair& member) {
    if (member.key() == "content") return !has_own_source;
    if (member.key() == "source" && has_own_source) return true;
    return member.value().is_null() ||
           is_among(member.key(), {"type", "citations", "cache_control"}) ||
           (is_among(member.key(), {"title", "source", "context"}) &&
            Field(member.value()).is_string());
  });
}

bool is_part_of_result(const Field& part) {
  return is_only_text(part) || holds_medium(part) || is_only_quotation(part);
}

// Claude Code resends a failed turn for ever, unless it reads one of these phrases.
[[noreturn]] void refuse_medium(const Field& part, std::string_view medium, bool reads_pictures) {
  std::string reason =
      fmt::format("ternd reads {}, not {} input",
                  reads_pictures ? "text and images" : "text only with this model", medium);
  if (reads_pictures && medium == "image") {
    reason = "ternd fetches no address and keeps no files, so send the picture in base64";
  }
  std::string_view phrase;
  if (medium == "image") phrase = "Could not process image: ";
  if (part_type(part) == "document") phrase = "The PDF specified was not valid for this server: ";
  throw ApiError(400, "unsupported_parameter",
                 fmt::format("{}'{}' is not supported: {}.", phrase, part.path(), reason),
                 part.path());
}

void remove_encrypted(json::value& value) {
  if (json::array* items = value.if_array()) {
    for (json::value& item : *items) remove_encrypted(item);
  } else if (json::object* members = value.if_object()) {
    json::object kept;
    for (json::key_value_pair& member : *members) {
      if (member.key().starts_with("encrypted_")) continue;
      remove_encrypted(member.value());
      kept[member.key()] = std::move(member.value());
    }
    *members = std::move(kept);
  }
}

}  // namespace

std::string_view string_at(const Field& part, std::string_view pointer) {
  boost::system::error_code error;
  const json::value* found = part ? part.value().find_pointer(pointer, error) : nullptr;
  return found != nullptr && Field(*found).is_string() ? Field(*found).string() : "";
}

bool is_list_of_parts(const Field& content) {
  return content.is_array() && std::ranges::all_of(content.value().get_array(), is_part);
}

std::string_view part_type(const Field& part) {
  return part.is_string() ? "text" : string_at(part, "/type");
}

std::string part_text(const Field& part, const PartPlace& place) {
  if (!part) return {};
  if (part.is_string()) return std::string(part.string());
  const std::string_view type = part["type"].string_or("text");
  if (is_text_type(type) && (place.is_newest_from_user || part["text"].is_string())) {
    return std::string(part["text"].string());
  }
  if (type == "refusal") return std::string(part["refusal"].string_or(""));
  if (quoted_body(part)) return quoted_text(part, place);
  const std::optional<std::string_view> medium = medium_of(type);
  const bool reads_pictures = place.pictures != nullptr && place.pictures->is_on();
  if (reads_pictures && medium == "image" && (place.is_newest_from_user || holds_medium(part))) {
    if (std::optional<std::string> mark = place.pictures->read_part(part)) return std::move(*mark);
  }
  if (place.is_newest_from_user) {
    if (!medium) part["type"].refuse("is not a known type of content");
    refuse_medium(part, *medium, reads_pictures);
  }
  const bool is_bare = std::ranges::all_of(part.object(), [](const json::key_value_pair& member) {
    return member.key() == "type" || member.value().is_null();
  });
  if (!is_bare && !holds_medium(part)) return readable_json(part.value());
  return is_text_type(type) ? "" : fmt::format("[{} omitted]", medium.value_or(type));
}

std::string content_text(const Field& content, const PartPlace& place) {
  if (content.is_string()) return std::string(content.string());
  if (content && !is_list_of_parts(content)) {
    if (place.is_newest_from_user) content.refuse("must be a string or an array of parts");
    return json_text(content.value());
  }
  std::string text;
  for (const Field& part : content) append_line(text, part_text(part, place));
  return text;
}

std::string result_text(const Field& content, PictureReader& pictures) {
  if (!content) return {};
  if (content.is_string() || holds_medium(content)) return part_text(content, {&pictures});
  const auto is_known = [](const json::value& item) { return is_part_of_result(Field(item)); };
  if (!content.is_array() || std::ranges::none_of(content.value().get_array(), is_known)) {
    return json_text(content.value());
  }
  std::string text;
  for (const Field& part : content) append_line(text, result_part_text(part, pictures));
  return text;
}

std::string result_part_text(const Field& part, PictureReader& pictures) {
  if (!part || part.is_string() || is_part_of_result(part)) return part_text(part, {&pictures});
  return json_text(part.value());
}

std::string readable_json(json::value block) {
  remove_encrypted(block);
  return json_text(block);
}

size_t newest_from_user(const Field& list) {
  for (size_t i = list.size(); i-- > 0;) {
    if (list.item(i)["role"].string_or("") == "user") return i;
  }
  return list.size();
}

}  // namespace ternd::api
