#pragma once

#include <string>

namespace ternd::hub {

// How the hub may be reached.
struct Access {
  std::string token;  // if it is empty, that of HF_TOKEN
  bool is_offline = false;
};

}  // namespace ternd::hub
