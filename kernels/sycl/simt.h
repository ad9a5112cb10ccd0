#pragma once

// What nvcc gives every .cu file without being asked, as far as the shared kernels use it. A block
// is a work-group, and a warp a sub-group of 32.

#include <bit>
#include <cmath>
#include <cstdint>
#include <type_traits>

#include "kernels/sycl/api.h"

// The compiler can tell global memory from local only within one function, so all are inlined.
#define __global__ __attribute__((always_inline)) inline
#define __device__ __attribute__((always_inline))
#define __forceinline__ inline
#define __grid_constant__
#define __launch_bounds__(...)

#define threadIdx place_of(own_item().get_local_id())
#define blockIdx place_of(own_item().get_group().get_group_id())
#define blockDim place_of(own_item().get_local_range())
#define gridDim place_of(own_item().get_group_range())

// SYCL cannot tell how much a kernel's variables take in all, so each is held to half of the limit.
#define TERND_SHARED(Type, name)                      \
  static_assert(sizeof(Type) <= kMostLocalBytes / 2); \
  auto&(name) = *api::ext::oneapi::group_local_memory_for_overwrite<Type>(own_item().get_group())

namespace ternd::sycl {

template <typename T>
struct alignas(2 * sizeof(T)) Two {
  T x, y;
};
template <typename T>
struct alignas(4 * sizeof(T)) Four {
  T x, y, z, w;
};
using uint2 = Two<uint32_t>;
using uint4 = Four<uint32_t>;
using float2 = Two<float>;
using float4 = Four<float>;

inline uint2 make_uint2(uint32_t x, uint32_t y) { return {x, y}; }
inline uint4 make_uint4(uint32_t x, uint32_t y, uint32_t z, uint32_t w) { return {x, y, z, w}; }
inline float4 make_float4(float x, float y, float z, float w) { return {x, y, z, w}; }

struct GridPlace {
  unsigned x, y, z;
};

// SYCL's last dimension is the one that varies fastest.
template <typename Index>
__device__ GridPlace place_of(const Index& index) {
  return {static_cast<unsigned>(index[2]), static_cast<unsigned>(index[1]),
          static_cast<unsigned>(index[0])};
}

__device__ inline auto own_item() { return api::ext::oneapi::this_work_item::get_nd_item<3>(); }
__device__ inline auto own_warp() { return api::ext::oneapi::this_work_item::get_sub_group(); }

__device__ inline void __syncthreads() { api::group_barrier(own_item().get_group()); }
__device__ inline void __syncwarp() { api::group_barrier(own_warp()); }
__device__ inline int __syncthreads_count(bool vote) {
  __syncthreads();
  return api::reduce_over_group(own_item().get_group(), int{vote}, api::plus<int>());
}
__device__ inline void __threadfence() {
  api::atomic_fence(api::memory_order::acq_rel, api::memory_scope::device);
}

// Every lane takes part in each of these.
template <typename T>
__device__ T __shfl_sync(uint32_t /*lanes*/, T value, int source) {
  return api::select_from_group(own_warp(), value, source);
}
template <typename T>
__device__ T __shfl_xor_sync(uint32_t /*lanes*/, T value, int flipped) {
  return api::permute_group_by_xor(own_warp(), value, flipped);
}
template <typename T>
__device__ T __shfl_up_sync(uint32_t lanes, T value, int distance) {
  const auto lane = static_cast<int>(own_warp().get_local_linear_id());
  return __shfl_sync(lanes, value, lane < distance ? lane : lane - distance);
}
__device__ inline uint32_t __ballot_sync(uint32_t /*lanes*/, bool vote) {
  return api::reduce_over_group(own_warp(), uint32_t{vote} << own_warp().get_local_linear_id(),
                                api::plus<uint32_t>());
}

template <typename T>
using Atomic = api::atomic_ref<T, api::memory_order::relaxed, api::memory_scope::device>;

#define TERND_ATOMIC(name, method)                                 \
  template <typename T>                                            \
  __device__ T name(T* address, std::type_identity_t<T> operand) { \
    return Atomic<T>(*address).method(operand);                    \
  }
TERND_ATOMIC(atomicAdd, fetch_add)
TERND_ATOMIC(atomicAnd, fetch_and)
TERND_ATOMIC(atomicMax, fetch_max)
TERND_ATOMIC(atomicOr, fetch_or)
#undef TERND_ATOMIC

// The cast spares a card the test of which memory an address is in.
template <typename T>
__device__ T __ldg(const T* address) {
  return *(const __attribute__((opencl_global)) T*)address;
}
__device__ inline uint4 __ldg(const uint4* address) {
  using Words = uint32_t __attribute__((ext_vector_type(4)));
  const Words words = __ldg(reinterpret_cast<const Words*>(address));
  return {words.x, words.y, words.z, words.w};
}

// The fence that comes before such a load has already emptied the nearest cache.
template <typename T>
__device__ T __ldcg(const T* address) {
  return *address;
}

inline int min(int a, int b) { return b < a ? b : a; }
inline int max(int a, int b) { return a < b ? b : a; }
inline int __popc(uint32_t x) { return std::popcount(x); }
inline int __ffs(int x) { return x == 0 ? 0 : std::countr_zero(static_cast<uint32_t>(x)) + 1; }
inline float __uint_as_float(uint32_t x) { return std::bit_cast<float>(x); }
inline float __int_as_float(int x) { return std::bit_cast<float>(x); }
inline uint32_t __float_as_uint(float x) { return std::bit_cast<uint32_t>(x); }
inline uint32_t __funnelshift_r(uint32_t low, uint32_t high, uint32_t shift) {
  return static_cast<uint32_t>((uint64_t{high} << 32 | low) >> (shift & 31));
}

// These hide the C library's, which would each bring a library of device code with them.
inline float erff(float x) { return api::erf(x); }
inline float expf(float x) { return api::exp(x); }
inline float fabsf(float x) { return api::fabs(x); }
inline float fmaf(float a, float b, float c) { return api::fma(a, b, c); }
inline float fmaxf(float a, float b) { return api::fmax(a, b); }
inline float fminf(float a, float b) { return api::fmin(a, b); }
inline float log1pf(float x) { return api::log1p(x); }
inline float logf(float x) { return api::log(x); }
inline float powf(float x, float y) { return api::pow(x, y); }
inline float sqrtf(float x) { return api::sqrt(x); }
inline float tanhf(float x) { return api::tanh(x); }
inline void sincospif(float x, float* sine, float* cosine) {
  *sine = api::sinpi(x);
  *cosine = api::cospi(x);
}

// As with CUDA, NaN gives 0. The bounds are the floats nearest to those of an int.
inline int __float2int_rn(float x) {
  return x != x ? 0 : static_cast<int>(api::clamp(api::rint(x), -0x1p31F, 0x1.fffffep30F));
}

}  // namespace ternd::sycl
