#include "engine/load/start_up.h"

#include <new>

#include "engine/base/error.h"
#include "kernels/device_error.h"

namespace ternd {
namespace {

void run_at_start(const checks::Check& check, Backend& device, std::string_view name,
                  StartedDevice& started) {
  try {
    check.run(device);
  } catch (const checks::Inexact& error) {
    if (!started.inexactness) started.inexactness = fmt::format("{}: {}", check.name, error.what());
  } catch (const std::runtime_error& error) {
    fail("{} failed the start-up check {}: {}; `ternd selftest` checks every kernel", name,
         check.name, error.what());
  }
}

}  // namespace

StartedDevice start_device(std::string_view name,
                           const std::function<std::unique_ptr<Backend>()>& make_backend,
                           std::span<const checks::Check> checks) {
  try {
    StartedDevice started;
    for (const checks::Check& check : checks) run_at_start(check, *make_backend(), name, started);
    started.backend = make_backend();
    return started;
  } catch (const DeviceError& error) {
    fail("the GPU cannot be used: {}", error.what());
  } catch (const std::bad_alloc&) {
    fail("{} cannot be used: other programs hold all of its memory", name);
  }
}

}  // namespace ternd
