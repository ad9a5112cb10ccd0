#pragma once

#include <boost/json/object.hpp>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace ternd::api {

// Undoes the escapes in a part of a URL's path.
std::string unescape_path(std::string_view part);

// Gives a query's names and values, unescaped and in their order.
std::vector<std::pair<std::string, std::string>> query_parameters(std::string_view text);

// Gives them as an object of strings. Of repeated ones, the last counts.
boost::json::object parse_query(std::string_view text);

}  // namespace ternd::api
