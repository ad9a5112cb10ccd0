#include "engine/load/start_up.h"

#include <new>

#include "engine/base/error.h"
#include "kernels/device_error.h"

namespace ternd {

StartedDevice start_device(const Device& device, std::span<const checks::Check> checks) try {
  StartedDevice started;
  for (const checks::Check& check : checks) {
    const std::unique_ptr<Backend> backend = open_device(device);
    try {
      check.run(*backend);
    } catch (const checks::Inexact& error) {
      if (!started.inexactness) started.inexactness = check.name + ": " + error.what();
    } catch (const std::runtime_error& error) {
      fail("{} failed the start-up check {}: {}; `ternd selftest` checks every kernel",
           device.label(), check.name, error.what());
    }
  }
  started.backend = open_device(device);
  return started;
} catch (const DeviceError& error) {
  fail("the GPU cannot be used: {}", error.what());
} catch (const std::bad_alloc&) {
  fail("{} cannot be used: other programs hold all of its memory", device.label());
}

}  // namespace ternd
