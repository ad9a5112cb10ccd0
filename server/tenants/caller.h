#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "server/tenants/tenant.h"

namespace ternd {

// Who sent a request.
struct Caller {
  // Two requests get the same scope, and so share cached prefixes, only if they have the same
  // tenant or cache group, and the same salt.
  std::string cache_scope(std::string_view salt) const;

  std::shared_ptr<const Tenant> tenant;  // as it was when the request came
  std::string key_id;                    // empty if it needed no key
  std::string user;                      // from the tenant's user_header
};

}  // namespace ternd
