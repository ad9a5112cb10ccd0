#pragma once

#include "server/base/api_error.h"
#include "server/tenants/limiter.h"

namespace ternd::api {

// OpenAI's x-ratelimit-* headers, for the limits that the tenant has.
http::Headers limit_headers(const Standing& standing);

// The error has the headers that tell a client whether to retry, and when.
ApiError limit_error(const LimitReached& reached);

}  // namespace ternd::api
