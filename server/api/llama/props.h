#pragma once

#include <boost/json/object.hpp>

#include "server/models/served_model.h"

namespace ternd::api::llama {

// The reply to /props.
boost::json::object props_json(const ServedModel& model);

}  // namespace ternd::api::llama
