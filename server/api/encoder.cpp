#include "server/api/encoder.h"

#include <fmt/core.h>
#include "engine/base/json.h"

namespace ternd::api {

std::string data_event(const boost::json::object& data) {
  return "data: " + json_text(data) + "\n\n";
}

std::string named_event(std::string_view name, boost::json::object data) {
  data["type"] = name;
  return fmt::format("event: {}\n{}", name, data_event(data));
}

std::string error_event(const ApiError& error) { return data_event(error_json(error)); }

}  // namespace ternd::api
