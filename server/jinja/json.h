#pragma once

#include <boost/json/fwd.hpp>
#include <optional>

#include "server/jinja/value.h"

namespace ternd::jinja {

// Every string, and every key, gets the given origin.
Value from_json(const boost::json::value& json, Origin origin);
Value from_json(const boost::json::array& json, Origin origin);
Value from_json(const boost::json::object& json, Origin origin);

struct JsonStyle {
  std::optional<Text> indent;  // one level; without it, everything is on one line
  Text item_separator{", "};
  Text key_separator{": "};
  bool sort_keys = false;
  bool ensure_ascii = false;
};

// Python's json.dumps.
Text to_json(const Value& value, const JsonStyle& style);

}  // namespace ternd::jinja
