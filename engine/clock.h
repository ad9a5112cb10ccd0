#pragma once

#include <chrono>

namespace ternd {

// The clock that the engine gives its schedulers.
inline double engine_seconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

}  // namespace ternd
