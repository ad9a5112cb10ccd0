#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "server/api/field.h"
#include "server/base/request_limits.h"
#include "server/chat/conversation.h"

namespace ternd {
class PictureFormat;
namespace pictures {
class PictureFile;
}  // namespace pictures
}  // namespace ternd

namespace ternd::api {

struct SentPicture {
  std::string path;  // of its place in the request
  std::shared_ptr<const pictures::PictureFile> file;
};

// Throws the ApiError for a picture that cannot be used. `cause` is about "it".
[[noreturn]] void refuse_picture(const std::string& path, std::string_view cause);

// Gathers a request's pictures. It reads their headers, and decodes none. Its methods throw an
// ApiError that names the picture.
class PictureReader {
 public:
  // Keeps `format`, which is null if the model has no projector.
  PictureReader(const PictureFormat* format, const RequestLimits& limits);

  bool is_on() const { return format_ != nullptr; }

  // These return what stands for the picture in a message's content. The first gives nothing for a
  // part that does not hold the picture's bytes, such as one with a web address.
  std::optional<std::string> read_part(const Field& part);
  std::string read_text(const Field& place, std::string_view base64_or_url,
                        bool low_detail = false);

  const ConversationPictures& in_conversation() const { return in_conversation_; }
  const std::vector<SentPicture>& sent() const { return sent_; }

 private:
  const PictureFormat* format_;
  int max_pictures_;
  int64_t max_pixels_;
  ConversationPictures in_conversation_;
  std::vector<SentPicture> sent_;
};

}  // namespace ternd::api
