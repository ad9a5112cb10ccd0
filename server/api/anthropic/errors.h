#pragma once

#include <boost/json/object.hpp>

#include "server/api/error_response.h"

namespace ternd::api::anthropic {

// Anthropic's ErrorForm.
boost::json::object error_json(const ApiError& error);

}  // namespace ternd::api::anthropic
