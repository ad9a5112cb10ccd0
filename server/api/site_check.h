#pragma once

#include <string>
#include <vector>

#include "server/api/server.h"
#include "server/http/cors.h"

namespace ternd::api {

// Where no key is needed, any page in the user's browser could call the server: directly, or under
// a name of its own that it has pointed at this machine. The browser's headers give both away.
class SiteCheck {
 public:
  explicit SiteCheck(const ServerOptions& options = {});

  // Throws an ApiError.
  void check(const http::RequestHead& head) const;

 private:
  bool allows_host(std::string_view host) const;

  http::Cors cors_;
  std::vector<std::string> hosts_;  // in lower case; * at the start stands for any text
};

}  // namespace ternd::api
