#include "server/api/picture_reader.h"

#include <fmt/core.h>

#include <utility>

#include "engine/base/values.h"
#include "engine/vision/picture_format.h"
#include "server/api/content_parts.h"
#include "server/base/api_error.h"
#include "server/pictures/base64.h"
#include "server/pictures/picture_file.h"

namespace ternd::api {
namespace {

bool is_data_url(std::string_view text) { return lower_case(text.substr(0, 5)) == "data:"; }

// The type that a URL declares is often wrong, so it is not read.
std::string picture_bytes(std::string_view text) {
  if (is_data_url(text)) {
    const size_t comma = text.find(',');
    if (comma == std::string_view::npos ||
        !lower_case(text.substr(0, comma)).ends_with(";base64")) {
      fail("its data URL does not start as data:image/png;base64, does");
    }
    text.remove_prefix(comma + 1);
  }
  std::optional<std::string> bytes = pictures::decode_base64(text);
  if (!bytes) fail("it is not in base64");
  return std::move(*bytes);
}

}  // namespace

// Claude Code drops the picture from its history only if it reads these first words.
void refuse_picture(const std::string& path, std::string_view cause) {
  throw ApiError(
      400, "invalid_image",
      fmt::format("Could not process image: '{}' cannot be used, since {}.", path, cause), path);
}

PictureReader::PictureReader(const PictureFormat* format, const RequestLimits& limits)
    : format_(format), max_pictures_(limits.images), max_pixels_(limits.image_pixels) {
  if (format != nullptr) in_conversation_.marker = format->marker();
}

std::optional<std::string> PictureReader::read_part(const Field& part) {
  const bool low_detail =
      string_at(part, "/detail") == "low" || string_at(part, "/image_url/detail") == "low";
  for (const char* pointer : {"/image_url/url", "/image_url", "/source/url", "/url", "/image"}) {
    const std::string_view url = string_at(part, pointer);
    if (is_data_url(url)) return read_text(part, url, low_detail);
  }
  for (const char* pointer : {"/source/data", "/data", "/base64"}) {
    const std::string_view data = string_at(part, pointer);
    if (!data.empty()) return read_text(part, data, low_detail);
  }
  return std::nullopt;
}

std::string PictureReader::read_text(const Field& place, std::string_view base64_or_url,
                                     bool low_detail) try {
  if (std::ssize(sent_) >= max_pictures_) {
    fail("a request may have {} pictures, with those of its history (limits.images)",
         max_pictures_);
  }
  const auto file =
      std::make_shared<const pictures::PictureFile>(picture_bytes(base64_or_url), max_pixels_);
  auto prompt = std::make_shared<const PicturePrompt>(
      format_->expand(pictures::as_picture(file, low_detail)));
  sent_.push_back({place.path(), file});
  return in_conversation_.add(std::move(prompt));
} catch (const Error& error) {
  refuse_picture(place.path(), error.what());
}

}  // namespace ternd::api
