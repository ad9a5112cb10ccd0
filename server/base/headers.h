#pragma once

#include <string>
#include <utility>
#include <vector>

namespace ternd::http {

// The names and values of a request's or a response's headers, in their order.
using Headers = std::vector<std::pair<std::string, std::string>>;

}  // namespace ternd::http
