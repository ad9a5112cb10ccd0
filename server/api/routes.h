#pragma once

#include "server/api/post.h"

// The routes that belong to no dialect. Every route, here or in a dialect, may throw an ApiError.
namespace ternd::api {

http::Response get_health(const Call& call);
http::Response get_metrics(const Call& call);

}  // namespace ternd::api
