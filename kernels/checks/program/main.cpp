// The kernels' part of `ternd selftest`, for a machine that has nothing but CMake and nvcc.

#include <algorithm>
#include <cstdio>
#include <exception>
#include <string>

#include "kernels/checks/check.h"
#include "kernels/device_error.h"
#include "kernels/drivers/drivers.h"

// An argument picks the checks whose names hold it.
int main(int argc, char** argv) try {
  using namespace ternd;
  const auto driver = std::ranges::find_if(
      drivers(), [](const Driver& each) { return each.is_gpu && each.is_built(); });
  if (driver == drivers().end()) throw DeviceError("this build has no back end for a GPU");
  const DeviceInfo device = driver->list().front();
  std::printf("%s\n", device.name.c_str());
  int passed = 0;
  int failed = 0;
  const auto print = [&](const checks::Result& result) {
    std::printf("%-9s%s  %s\n", std::string(outcome_name(result.outcome)).c_str(),
                result.name.c_str(), result.detail.c_str());
    std::fflush(stdout);
    passed += result.outcome <= checks::Outcome::kInexact ? 1 : 0;
    failed += result.outcome == checks::Outcome::kFailed ? 1 : 0;
  };
  const auto make_device = [&] { return driver->open(device.index, {}); };
  checks::run_checks(checks::all_checks(checks::Depth::kHardware, argc > 1 ? argv[1] : ""),
                     make_device, print);
  std::printf("%d passed, %d failed\n", passed, failed);
  return passed > 0 && failed == 0 ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "check_gpu: %s\n", error.what());
  return 1;
}
