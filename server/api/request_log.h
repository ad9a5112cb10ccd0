#pragma once

#include <boost/json/object.hpp>
#include <string_view>

#include "server/base/logging.h"
#include "server/http/handler.h"
#include "server/tenants/caller.h"

namespace ternd::api {

// Writes a request's one line. `details` must hold nothing of its body. `caller` may be null.
void log_request(const http::RequestHead& head, const Caller* caller, std::string_view outcome,
                 const boost::json::object& details, LogLevel level = LogLevel::kInfo);

}  // namespace ternd::api
