#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/cuda/stream.h"
#include "kernels/half.h"

// The only file with inline PTX, which the emulator and SYCL each replace. In the comments on
// fragments, g is lane / 4 and t is lane % 4.

#if defined(TERND_EMULATE_CUDA)
#include "tests/emulator/instructions.h"
#elif defined(TERND_SYCL)
#include "kernels/sycl/instructions.h"
#else
namespace ternd::cuda::ptx {

// Whether mma's larger shapes and cp.async exist. The emulator can be built either way.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 800
inline constexpr bool kIsAmpere = false;
#else
inline constexpr bool kIsAmpere = true;
#endif

template <typename Parameters>
const void* entry_point(void (*kernel)(Parameters)) {
  return reinterpret_cast<const void*>(kernel);
}

__device__ __forceinline__ std::byte* dynamic_shared() {
  extern __shared__ __align__(128) std::byte dynamic_shared_bytes[];
  return dynamic_shared_bytes;
}

__device__ __forceinline__ uint32_t shared_address(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

// Loads data that no kernel writes and each launch reads once, without keeping it in L1.
__device__ __forceinline__ uint4 load_streaming(const uint4* from) {
  uint4 v;
  asm("ld.global.nc.L1::no_allocate.v4.u32 {%0, %1, %2, %3}, [%4];"
      : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)
      : "l"(from));
  return v;
}

// A hint, which nothing waits for.
__device__ __forceinline__ void prefetch_to_l2(const void* from) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(from));
}

// These two are for launches that start early, and do nothing in others or before sm_90.
__device__ __forceinline__ void await_earlier_launch() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

__device__ __forceinline__ void release_next_launch() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// One clock for the whole device. It ticks about once a microsecond on most cards.
__device__ __forceinline__ uint64_t nanoseconds() {
  uint64_t time;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
  return time;
}

// Each of the selector's low four nibbles picks a byte of high:low. With its bit 3 set, it gives
// that byte's sign in all eight bits.
__device__ __forceinline__ uint32_t permute_bytes(uint32_t low, uint32_t high, uint32_t selector) {
  uint32_t bytes;
  asm("prmt.b32 %0, %1, %2, %3;" : "=r"(bytes) : "r"(low), "r"(high), "r"(selector));
  return bytes;
}

// sum + the four products of a's and b's bytes. b's are signed.
template <bool kUnsignedA = false>
__device__ __forceinline__ int32_t dp4a(uint32_t a, uint32_t b, int32_t sum) {
  if constexpr (kUnsignedA) {
    asm("dp4a.u32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b));
  } else {
    asm("dp4a.s32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b));
  }
  return sum;
}

__device__ __forceinline__ float from_half(Half half) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(half));
  return value;
}

__device__ __forceinline__ Half to_half(float value) {
  Half half;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half) : "f"(value));
  return half;
}

// a * b + c on two halves at once.
__device__ __forceinline__ uint32_t fma_halves(uint32_t a, uint32_t b, uint32_t c) {
  asm("fma.rn.f16x2 %0, %1, %2, %0;" : "+r"(c) : "r"(a), "r"(b));
  return c;
}

// The result is within 2 units in the last place, and is 0 where it would be subnormal.
__device__ __forceinline__ float fast_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

// Lane 8j + i points to the 16 bytes of row i of matrix j. Register j gets that matrix's bytes
// [4t, 4t + 4) of row g, or if transposed, the 16-bit values g of rows 2t and 2t + 1.
template <bool kTransposed = false>
__device__ __forceinline__ void load_matrices(uint32_t (&m)[4], const void* row) {
  if constexpr (kTransposed) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(m[0]), "=r"(m[1]), "=r"(m[2]), "=r"(m[3])
                 : "r"(shared_address(row))
                 : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(m[0]), "=r"(m[1]), "=r"(m[2]), "=r"(m[3])
                 : "r"(shared_address(row))
                 : "memory");
  }
}

// Loads only the first two of those matrices. The later lanes' rows are unused, but must be valid.
__device__ __forceinline__ void load_matrices(uint32_t (&m)[2], const void* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0, %1}, [%2];"
               : "=r"(m[0]), "=r"(m[1])
               : "r"(shared_address(row))
               : "memory");
}

__device__ __forceinline__ void mma_8x8x16(int32_t& c0, int32_t& c1, uint32_t a, uint32_t b) {
  asm volatile("mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0, %1}, {%2}, {%3}, {%0, %1};"
               : "+r"(c0), "+r"(c1)
               : "r"(a), "r"(b));
}

__device__ __forceinline__ void mma_16x8x8(float (&c)[4], uint32_t a0, uint32_t a1, uint32_t b) {
  asm volatile(
      "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, "
      "{%0, %1, %2, %3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
      : "r"(a0), "r"(a1), "r"(b));
}

// The rest need kIsAmpere.

__device__ __forceinline__ void mma_16x8x16(int32_t (&c)[4], uint32_t a0, uint32_t a1, uint32_t b) {
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.s32.s8.s8.s32 {%0, %1, %2, %3}, {%4, %5}, {%6}, "
      "{%0, %1, %2, %3};"
      : "+r"(c[0]), "+r"(c[1]), "+r"(c[2]), "+r"(c[3])
      : "r"(a0), "r"(a1), "r"(b));
}

__device__ __forceinline__ void mma_16x8x32(int32_t (&c)[4], const uint32_t (&a)[4], uint32_t b0,
                                            uint32_t b1) {
  asm volatile(
      "mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "
      "{%8, %9}, {%0, %1, %2, %3};"
      : "+r"(c[0]), "+r"(c[1]), "+r"(c[2]), "+r"(c[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

__device__ __forceinline__ void mma_16x8x16(float (&c)[4], const uint32_t (&a)[4], uint32_t b0,
                                            uint32_t b1) {
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "
      "{%8, %9}, {%0, %1, %2, %3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

__device__ __forceinline__ void mma_bfloats(float (&c)[4], const uint32_t (&a)[4], uint32_t b0,
                                            uint32_t b1) {
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "
      "{%8, %9}, {%0, %1, %2, %3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

__device__ __forceinline__ void copy_async(uint4* to, const uint4* from) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared_address(to)), "l"(from)
               : "memory");
}

__device__ __forceinline__ void commit_group() {
  asm volatile("cp.async.commit_group;" ::: "memory");
}

template <int kPending>
__device__ __forceinline__ void wait_group() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
}

}  // namespace ternd::cuda::ptx
#endif

namespace ternd::cuda {

inline constexpr int kWarpLanes = 32;
inline constexpr uint32_t kAllLanes = 0xffffffff;

using ptx::dp4a;
using ptx::dynamic_shared;
using ptx::fast_exp2;
using ptx::fma_halves;
using ptx::from_half;
using ptx::load_matrices;
using ptx::load_streaming;
using ptx::permute_bytes;
using ptx::prefetch_to_l2;
using ptx::to_half;

// SYCL has its own form of these three. There a launch must name its kernel, and not compute it.
#ifndef TERND_SYCL
// Marks parameters that SYCL must pass by reference, lest each thread get a copy.
template <typename Parameters>
using Large = Parameters;

#define TERND_SHARED(Type, name) __shared__ std::type_identity_t<Type> name

template <KernelParameters Parameters>
void launch(Stream& stream, void (*kernel)(Parameters), const Geometry& geometry,
            const std::type_identity_t<Parameters>& parameters) {
  stream.add(ptx::entry_point(kernel), geometry, parameters);
}
#endif

__device__ __forceinline__ int thread_index() { return static_cast<int>(threadIdx.x); }
__device__ __forceinline__ int lane_index() { return thread_index() % kWarpLanes; }
__device__ __forceinline__ int warp_index() { return thread_index() / kWarpLanes; }
__device__ __forceinline__ int warp_count() { return static_cast<int>(blockDim.x) / kWarpLanes; }

// Every thread of every kernel makes a LaunchScope, and keeps it to its end. A launch may start
// while the one before it still runs, so before making it a thread may only prefetch weights. Since
// each launch waits for the one before, all earlier ones have ended too.
class LaunchScope {
 public:
  // `clock` is that of the kernel's parameters, and so takes no register.
  __device__ __forceinline__ explicit LaunchScope(LaunchClock* const& clock) : clock_(clock) {
    ptx::await_earlier_launch();
    ptx::release_next_launch();
    if (clock != nullptr && (threadIdx.x | blockIdx.x | blockIdx.y | blockIdx.z) == 0) {
      clock->start = ptx::nanoseconds();
    }
  }
  LaunchScope(const LaunchScope&) = delete;
  LaunchScope& operator=(const LaunchScope&) = delete;

  __device__ __forceinline__ ~LaunchScope() {
    if (clock_ != nullptr && threadIdx.x == 0) {
      atomicMax(&clock_->end, LaunchClock::Ticks{ptx::nanoseconds()});
    }
  }

 private:
  LaunchClock* const& clock_;
};

// All threads of a block call this, in each of the `members` blocks that share a counter. Only the
// last to arrive gets true. It may then read with __ldcg what the others wrote, and the counter is
// zero again.
__device__ __forceinline__ bool is_last_to_arrive(int32_t* counter, int members) {
  __syncthreads();
  if (members == 1) return true;
  bool is_last = false;
  if (thread_index() == 0) {
    __threadfence();
    is_last = atomicAdd(counter, 1) == members - 1;
    if (is_last) *counter = 0;
    __threadfence();
  }
  return __syncthreads_count(is_last) != 0;
}

__device__ __forceinline__ uint32_t pack_halves(float low, float high) {
  return to_half(low) | uint32_t{to_half(high)} << 16;
}

// c += a * b for signed bytes. Register r of a has row g + 8 (r % 2) from column 4t + 16 (r / 2);
// b0 and b1 have column g from rows 4t and 4t + 16; c[r] is row g + 8 (r / 2), column 2t + r % 2.
__device__ __forceinline__ void mma_bytes(int32_t (&c)[4], const uint32_t (&a)[4], uint32_t b0,
                                          uint32_t b1) {
  if constexpr (ptx::kIsAmpere) {
    ptx::mma_16x8x32(c, a, b0, b1);
  } else {
    ptx::mma_8x8x16(c[0], c[1], a[0], b0);
    ptx::mma_8x8x16(c[2], c[3], a[1], b0);
    ptx::mma_8x8x16(c[0], c[1], a[2], b1);
    ptx::mma_8x8x16(c[2], c[3], a[3], b1);
  }
}

// The same product for an `a` of only 16 columns.
__device__ __forceinline__ void mma_bytes(int32_t (&c)[4], uint32_t a0, uint32_t a1, uint32_t b) {
  if constexpr (ptx::kIsAmpere) {
    ptx::mma_16x8x16(c, a0, a1, b);
  } else {
    ptx::mma_8x8x16(c[0], c[1], a0, b);
    ptx::mma_8x8x16(c[2], c[3], a1, b);
  }
}

// c += a * b for halves. Register r of a starts at column 2t + 8 (r / 2), and b0 and b1 start at
// rows 2t and 2t + 8.
__device__ __forceinline__ void mma_halves(float (&c)[4], const uint32_t (&a)[4], uint32_t b0,
                                           uint32_t b1) {
  if constexpr (ptx::kIsAmpere) {
    ptx::mma_16x8x16(c, a, b0, b1);
  } else {
    ptx::mma_16x8x8(c, a[0], a[1], b0);
    ptx::mma_16x8x8(c, a[2], a[3], b1);
  }
}

// Copies from global to shared memory. The data has arrived once `await_copies` covers its group,
// and other threads see it after a barrier that follows that.
__device__ __forceinline__ void start_copy(uint4* to, const uint4* from) {
  if constexpr (ptx::kIsAmpere) {
    ptx::copy_async(to, from);
  } else {
    *to = *from;
  }
}

__device__ __forceinline__ void end_copy_group() {
  if constexpr (ptx::kIsAmpere) ptx::commit_group();
}

// Waits for all of this thread's groups but the last kPending.
template <int kPending>
__device__ __forceinline__ void await_copies() {
  if constexpr (ptx::kIsAmpere) ptx::wait_group<kPending>();
}

// Combines the values of each kLanes neighbouring lanes, all of which get the same bits.
template <int kLanes = kWarpLanes, typename T, typename Combine>
__device__ __forceinline__ T warp_reduce(T value, Combine combine) {
#pragma unroll
  for (int distance = kLanes / 2; distance > 0; distance /= 2) {
    value = combine(value, __shfl_xor_sync(kAllLanes, value, distance));
  }
  return value;
}

template <int kLanes = kWarpLanes, typename T>
__device__ __forceinline__ T warp_sum(T value) {
  return warp_reduce<kLanes>(value, [](T a, T b) { return a + b; });
}

template <int kLanes = kWarpLanes>
__device__ __forceinline__ float warp_max(float value) {
  return warp_reduce<kLanes>(value, [](float a, float b) { return fmaxf(a, b); });
}

__device__ __forceinline__ float sigmoid(float x) { return 1 / (1 + expf(-x)); }
__device__ __forceinline__ float silu(float x) { return x / (1 + expf(-x)); }

}  // namespace ternd::cuda
