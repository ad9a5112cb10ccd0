#include "server/api/encoder.h"

#include <fmt/core.h>

#include <boost/json/serialize.hpp>

namespace ternd::api {

std::string data_event(const boost::json::object& data) {
  return "data: " + boost::json::serialize(data) + "\n\n";
}

std::string named_event(std::string_view name, boost::json::object data) {
  data["type"] = name;
  return fmt::format("event: {}\n{}", name, data_event(data));
}

}  // namespace ternd::api
