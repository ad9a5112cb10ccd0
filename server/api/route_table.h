#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "server/api/encoder.h"
#include "server/api/error_response.h"
#include "server/api/post.h"

namespace ternd::api {

enum class Method { kGet, kPost, kDelete };  // kGet also answers HEAD
enum class Access { kAnyone, kTenant, kAdmin };

// What a route's model must be able to do.
enum class Task { kAny, kGenerate, kEmbed, kRank };

// One method on one path. A route sets exactly one of the three functions.
struct Route {
  Method method = Method::kGet;
  std::string_view path;  // without /v1; one that ends in a slash takes anything after it
  http::Response (*get_file)(std::string_view name) = nullptr;
  http::Response (*answer)(const Call&) = nullptr;
  http::Reply (*serve)(const Post&) = nullptr;  // with the model that the request names
  // Beside `serve`: it may answer in its place, before the model is loaded.
  std::optional<http::Response> (*answer_first)(const Call&) = nullptr;
  Task task = Task::kAny;
  const StreamForm* stream = nullptr;  // null if it never streams
  ErrorForm errors = error_json;
  std::string_view id_header;  // a second header for the request's id
  Access access = Access::kTenant;
  bool is_monitoring = false;  // also on the metrics port, and in the log only at debug level
  bool is_quick = false;       // its `answer` runs on the network thread, and no body is read
  bool is_metered = false;     // its tenant's limits apply
  bool is_polled = false;      // in the log only at debug level
};

std::span<const Route> routes();

std::string_view method_name(Method method);

struct RouteMatch {
  const Route* route = nullptr;  // null if the path has none
  bool has_method = false;       // if not, `route` is one for another method
  std::string_view rest;         // the part of the path that follows the route's
};

// A route with exactly this path wins over one that ends in a slash.
RouteMatch find_route(std::string_view method, std::string_view path);

// The methods that a path has routes for, as the header Allow lists them.
std::string allowed_methods(std::string_view path);

// Gives the longest route that `path` ends with, as a hint for a client whose base URL is too long.
const Route* find_route_at_end(std::string_view path);

}  // namespace ternd::api
