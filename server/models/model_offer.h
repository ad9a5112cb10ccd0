#pragma once

#include <optional>
#include <string>
#include <vector>

namespace ternd {

// Which requests a model serves beyond those that name it, and when it is in memory.
struct ModelOffer {
  std::vector<std::string> aliases;  // a * matches anything
  bool is_default = false;           // it serves a request whose model is absent or unknown
  bool is_on_demand = false;
  std::optional<double> idle_seconds;  // after which an on-demand model is unloaded
};

}  // namespace ternd
