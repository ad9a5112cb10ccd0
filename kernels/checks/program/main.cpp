// The kernels' part of `ternd selftest`, for a machine that has nothing but CMake and nvcc.

#include <cstdio>
#include <exception>
#include <string>

#include "kernels/checks/check.h"
#include "kernels/cuda/cuda_backend.h"

// An argument picks the checks whose names hold it.
int main(int argc, char** argv) try {
  using namespace ternd;
  const cuda::DeviceInfo device = cuda::list_devices().front();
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
  const auto make_device = [&] { return cuda::make_backend(device.index); };
  checks::run_checks(checks::all_checks(checks::Depth::kHardware, argc > 1 ? argv[1] : ""),
                     make_device, print);
  std::printf("%d passed, %d failed\n", passed, failed);
  return passed > 0 && failed == 0 ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "check_gpu: %s\n", error.what());
  return 1;
}
