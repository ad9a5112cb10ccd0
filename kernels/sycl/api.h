#pragma once

#undef cuda
#include <sycl/sycl.hpp>
#define cuda sycl

#include "kernels/gpu/program.h"

// Within ternd, `sycl` names this back end, so the standard's namespace goes by `api`.
namespace ternd::sycl {

namespace api = ::sycl;
namespace extensions = ::sycl::ext::oneapi::experimental;

// An Arc A770's limits, which are enforced on every device. Intel's runtime for CPUs would accept
// far more, and a test that passed there would then say nothing of a card.
inline constexpr int kMostGroupThreads = 1024;
inline constexpr int kMostLocalBytes = 64 << 10;

// What a Program's launch points to. A kernel's one argument is the address of its parameters on
// the device, so that large ones need not be copied to each thread's private memory.
struct Kernel {
  const char* name;
  size_t parameter_bytes;
  void (*submit)(api::handler& handler, const gpu::Geometry& geometry, const void* parameters);
  gpu::LaunchClock* (*clock_of)(const void* parameters);
};

}  // namespace ternd::sycl
