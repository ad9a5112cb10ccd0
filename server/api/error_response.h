#pragma once

#include <boost/json/object.hpp>

#include "server/base/api_error.h"
#include "server/http/handler.h"

namespace ternd::api {

// Writes an error's body in one dialect.
using ErrorForm = boost::json::object (*)(const ApiError& error);

// OpenAI's ErrorForm, which is the default.
boost::json::object error_json(const ApiError& error);

http::Response error_response(const ApiError& error, ErrorForm form = error_json);

}  // namespace ternd::api
