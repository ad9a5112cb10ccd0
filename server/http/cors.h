#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "server/http/handler.h"

namespace ternd::http {

// Which web pages a browser may let use the server. By default, none.
class Cors {
 public:
  Cors() = default;

  // Origins are written as browsers send them; "*" stands for all.
  explicit Cors(std::vector<std::string> origins) : origins_(std::move(origins)) {}

  // What every response to this request carries.
  Headers headers(const RequestHead& head) const;

  // The answer, if this is a preflight from an allowed origin. Browsers send it with no key.
  std::optional<Response> preflight(const RequestHead& head) const;

  bool allows(std::string_view origin) const;

 private:
  std::vector<std::string> origins_;
};

}  // namespace ternd::http
