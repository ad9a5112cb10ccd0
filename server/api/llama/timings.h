#pragma once

#include <boost/json/object.hpp>

#include "server/api/completion.h"

namespace ternd::api::llama {

// llama-server's `timings`.
boost::json::object timings_json(const Usage& usage);

}  // namespace ternd::api::llama
