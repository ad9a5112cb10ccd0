#pragma once

// Takes the place of the PTX in kernels/cuda/device.cuh, which describes each function, and of its
// `launch`.

#include <algorithm>

#include "kernels/cuda/stream.h"
#include "kernels/half.h"
#include "kernels/sycl/simt.h"

// SPIR-V's OpSDot, for which SYCL has no function. Format 0 is four bytes in a word.
SYCL_EXTERNAL int32_t __spirv_SDotKHR(int32_t a, int32_t b, int32_t format);

namespace ternd::sycl::ptx {

inline constexpr bool kIsAmpere = false;

__device__ inline std::byte* dynamic_shared() {
  return static_cast<std::byte*>(extensions::get_work_group_scratch_memory());
}

__device__ inline uint4 load_streaming(const uint4* from) { return __ldg(from); }

// Launches never overlap, and the queue times them itself.
inline void prefetch_to_l2(const void* /*from*/) {}
inline void await_earlier_launch() {}
inline void release_next_launch() {}
inline uint64_t nanoseconds() { return 0; }

// No shared kernel sets bit 3 of a selector.
__device__ inline uint32_t permute_bytes(uint32_t low, uint32_t high, uint32_t selector) {
  const auto pick = [=](int place) {
    const uint32_t nibble = selector >> 4 * place;
    return (((nibble & 4) != 0 ? high : low) >> 8 * (nibble & 3) & 255) << 8 * place;
  };
  return pick(0) | pick(1) | pick(2) | pick(3);
}

__device__ inline int32_t dp4a([[maybe_unused]] uint32_t a, [[maybe_unused]] uint32_t b,
                               int32_t sum) {
#ifdef __SYCL_DEVICE_ONLY__
  sum += __spirv_SDotKHR(static_cast<int32_t>(a), static_cast<int32_t>(b), 0);
#endif
  return sum;
}

__device__ inline float from_half(Half half) { return api::bit_cast<api::half>(half); }
__device__ inline Half to_half(float value) { return api::bit_cast<Half>(api::half(value)); }
__device__ inline float fast_exp2(float x) { return x < -126 ? 0 : api::exp2(x); }

// Shared headers mention these. They have no definitions, so a kernel that needs one fails to
// build.
uint32_t fma_halves(uint32_t a, uint32_t b, uint32_t c);
void load_matrices(...);
void mma_8x8x16(...);
void mma_16x8x8(...);
void mma_16x8x16(...);
void mma_16x8x32(...);
void mma_bfloats(...);
void copy_async(...);
void commit_group();
template <int kPending>
void wait_group();

}  // namespace ternd::sycl::ptx

namespace ternd::sycl {

template <typename Parameters>
using Large = const Parameters&;

template <typename Parameters>
std::remove_cvref_t<Parameters> parameters_of(void (*kernel)(Parameters));

// Device code cannot call through a pointer, so each kernel is an instance of this. The compiler
// refuses one that needs an aspect beyond those listed, such as `double`.
template <auto kKernel, int kLanes>
struct KernelObject {
  const decltype(parameters_of(kKernel))* parameters;

  [[intel::kernel_args_restrict]] void operator()(api::nd_item<3> /*item*/) const {
    kKernel(*parameters);
  }

  auto get(extensions::properties_tag /*tag*/) const {
    return extensions::properties{extensions::sub_group_size<kLanes>,
                                  extensions::device_has<api::aspect::fp16, api::aspect::atomic64>};
  }

  static void submit(api::handler& handler, const Geometry& geometry, const void* on_device) {
    const api::range<3> group(1, 1, geometry.threads);
    const api::range<3> grid(geometry.blocks.z, geometry.blocks.y, geometry.blocks.x);
    // The runtime refuses a size of 0.
    const extensions::properties scratch{
        extensions::work_group_scratch_size(std::max(geometry.shared_bytes, 16))};
    extensions::nd_launch(handler,
                          extensions::launch_config(api::nd_range<3>(grid * group, group), scratch),
                          KernelObject{static_cast<decltype(parameters)>(on_device)});
  }
};

template <auto kKernel, int kLanes>
void launch_kernel(Stream& stream, const char* name, const Geometry& geometry,
                   const decltype(parameters_of(kKernel))& parameters) {
  using Parameters = decltype(parameters_of(kKernel));
  static const Kernel kEntry{
      name, sizeof(Parameters), KernelObject<kKernel, kLanes>::submit,
      [](const void* on_host) { return static_cast<const Parameters*>(on_host)->clock; }};
  stream.add(&kEntry, geometry, parameters);
}

}  // namespace ternd::sycl

#define launch(stream, kernel, ...) launch_kernel<kernel, kWarpLanes>(stream, #kernel, __VA_ARGS__)
