#pragma once

#include <boost/json/fwd.hpp>

#include "server/jinja/value.h"

namespace ternd::jinja {

// Every string, and every key, gets the given origin.
Value from_json(const boost::json::value& json, Origin origin);
Value from_json(const boost::json::array& json, Origin origin);
Value from_json(const boost::json::object& json, Origin origin);

}  // namespace ternd::jinja
