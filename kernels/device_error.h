#pragma once

#include <stdexcept>

namespace ternd {

// A device cannot be used, or has failed. Nothing that it holds can be trusted afterwards.
class DeviceError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace ternd
