#pragma once

#include <boost/json/object.hpp>

#include "server/api/api_error.h"

namespace ternd::api::anthropic {

// Anthropic's ErrorForm.
boost::json::object error_json(const ApiError& error);

}  // namespace ternd::api::anthropic
