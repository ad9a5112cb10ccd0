#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "engine/base/error.h"

namespace ternd::hub {

// A failure that another attempt may not meet.
class TransientError : public Error {
 public:
  using Error::Error;
};

struct ByteRange {
  int64_t begin = 0;
  std::optional<int64_t> end;  // nothing from here on is passed on, whatever the server sends
};

struct GetRequest {
  std::string url;
  std::string bearer_token;  // is not sent on after a redirect to another host or port
  ByteRange range;
  std::chrono::seconds stall_limit{};
  // Takes a successful reply's body, piece by piece, and may throw. The offsets start at 0 if the
  // server ignores `range`.
  std::function<void(int64_t offset, std::string_view bytes)> on_data;
};

struct GetReply {
  long status = 0;
  std::string link;             // the Link header
  std::chrono::seconds wait{};  // how long the server asks us to wait before another request
};

// Follows redirects. Throws an Error if no whole reply arrives.
GetReply http_get(const GetRequest& request);

}  // namespace ternd::hub
