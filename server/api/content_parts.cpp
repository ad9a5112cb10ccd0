#include "server/api/content_parts.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include "server/text/json.h"

namespace ternd::api {
namespace {

bool is_part(const boost::json::value& item) {
  const boost::json::object* members = item.if_object();
  return members ? members->contains("type") || members->contains("text") : item.is_string();
}

std::optional<std::string_view> medium_of(std::string_view type) {
  if (type == "document") return "file";
  for (const std::string_view medium : {"image", "audio", "video", "file"}) {
    if (type.find(medium) != std::string_view::npos) return medium;
  }
  return std::nullopt;
}

}  // namespace

bool is_list_of_parts(const Field& content) {
  return content.is_array() && std::ranges::all_of(content.value().get_array(), is_part);
}

std::string part_text(const Field& part, bool is_newest_from_user) {
  if (!part) return {};
  if (part.is_string()) return std::string(part.string());
  const std::string_view type = part["type"].string_or("text");
  if (type == "text" || type.ends_with("_text")) {
    return std::string(is_newest_from_user ? part["text"].string() : part["text"].string_or(""));
  }
  if (type == "refusal") return std::string(part["refusal"].string_or(""));
  if (type == "search_result") return content_text(part["content"], is_newest_from_user);
  if (type == "document") {
    const Field source = part["source"];
    const std::string_view form = source["type"].string_or("");
    if (form == "text") return std::string(source["data"].string_or(""));
    if (form == "content") return content_text(source["content"], is_newest_from_user);
  }
  const std::optional<std::string_view> medium = medium_of(type);
  if (!is_newest_from_user) return fmt::format("[{} omitted]", medium.value_or(type));
  if (!medium) part["type"].reject("is not a known type of content");
  part.reject_unsupported(fmt::format("ternd reads text only, not {} input", *medium));
}

std::string content_text(const Field& content, bool is_newest_from_user) {
  if (content.is_string()) return std::string(content.string());
  if (content && !is_list_of_parts(content)) {
    if (is_newest_from_user) content.reject("must be a string or an array of parts");
    return json_text(content.value());  // such as a tool's result, not yet encoded
  }
  std::string text;
  for (size_t i = 0; i < content.size(); ++i) {
    text += part_text(content.item(i), is_newest_from_user);
  }
  return text;
}

size_t newest_from_user(const Field& list) {
  for (size_t i = list.size(); i-- > 0;) {
    if (list.item(i)["role"].string_or("") == "user") return i;
  }
  return list.size();
}

}  // namespace ternd::api
