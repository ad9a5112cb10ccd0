#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>

// These describe the running thread. Blocks have one dimension.
extern dim3 threadIdx, blockIdx, blockDim, gridDim;

// What the intrinsics and instructions ask of the scheduler.
namespace ternd::emulator {

inline constexpr int kLanes = 32;
inline constexpr uint32_t kWholeWarp = 0xffffffff;

using Invoker = void (*)(const void* function, const void* parameters);
void register_kernel(const void* function, Invoker invoke, size_t parameter_bytes);

// Waits until all of `lanes` wait with the same `complete`, which then runs once on the operands of
// the whole warp, indexed by lane.
using Completion = void (*)(void* const* operands, uint32_t lanes);
void meet(uint32_t lanes, Completion complete, void* operands);

void warp_barrier(uint32_t lanes);

// Gives the number of threads that voted true. All must come from one line.
int block_barrier(bool vote, int line);

// A launch that starts early fails unless each of its threads calls this.
void await_earlier_launch();

uint64_t nanoseconds();

std::byte* dynamic_shared();

// For an instruction that moves 16 bytes of shared memory.
void check_shared_row(const void* row);

enum class Access { kRead, kWrite, kAtomic };

// Tells the checker, if there is one, of an access that the compiler does not.
void observe_access(int lane, const void* address, size_t bytes, Access access);

void start_copy(void* to, const void* from);
void commit_copies();
void await_copies(int pending_groups);

// Abandons the launch, and the device fails with this reason.
[[noreturn]] void fail(const char* reason);

}  // namespace ternd::emulator
