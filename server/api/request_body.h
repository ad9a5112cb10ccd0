#pragma once

#include <boost/json/value.hpp>
#include <cstdint>
#include <string_view>

#include "server/base/request_limits.h"

namespace ternd::api {

// Throws an ApiError unless `body` is a JSON object.
boost::json::value parse_body(std::string_view body, int max_depth = RequestLimits().json_depth);

// An object is often a message, which takes far more memory on its way to a prompt than a number.
inline constexpr int64_t kValuesPerContainer = 10;

// Estimates the values in any bytes without allocating, those inside a tool call's `arguments`
// included. Each object and array counts as kValuesPerContainer.
int64_t count_json_values(std::string_view body);

}  // namespace ternd::api
