#pragma once

#include <span>
#include <string_view>

#include "server/api/error_response.h"
#include "server/api/post.h"

namespace ternd::api {

enum class Access { kAnyone, kTenant, kAdmin };

// A route sets exactly one of the four functions.
struct Route {
  std::string_view path;  // without /v1; one that ends in a slash takes anything after it
  http::Response (*get_file)(const http::RequestHead&) = nullptr;
  http::Response (*get)(Service&) = nullptr;
  http::Response (*get_on_worker)(const http::RequestHead&, const Caller&, Service&) = nullptr;
  http::Reply (*post)(const Post&) = nullptr;
  ErrorForm errors = error_json;
  Access access = Access::kTenant;
  bool is_monitoring = false;  // also on the metrics port, and in the log only at debug level
  bool is_slow = false;        // its `get` runs on a worker
  bool generates = false;      // its tenant's limits apply
  bool is_polled = false;      // in the log only at debug level
};

std::span<const Route> routes();

// Gives null if the path has no route.
const Route* find_route(std::string_view path);

// Gives the longest route that `path` ends with, as a hint for a client whose base URL is too long.
const Route* find_route_at_end(std::string_view path);

}  // namespace ternd::api
