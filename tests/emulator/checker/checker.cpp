// Kernels that are compiled with -fsanitize=thread,alignment,bounds call the functions at the end
// of this file, in place of the sanitizers' own libraries.

#include <atomic>
#include <cstdio>

#include "tests/emulator/checker/races.h"
#include "tests/emulator/device.h"

// The linker defines these. What lies between them is code, constants and initialised data.
extern "C" char __executable_start[], __bss_start[];

namespace ternd::emulator {
namespace {

bool lies_in(const void* start, size_t size, const void* address, size_t bytes) {
  const size_t offset = reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(start);
  return offset < size && bytes <= size - offset;
}

bool is_running = false;

// Fails a kernel that races in shared memory or with the launch before it, or touches what a device
// could not.
class Checker final : public Observer {
 public:
  Checker() { set_observer(*this); }

  void begin_launch(const Launch& launch, std::span<const std::span<std::byte>> shared) override {
    launch_ = &launch;
    shared_ = shared;
    recent_ = nullptr;
    size_t bytes = 0;
    for (const std::span<std::byte> variable : shared) bytes += variable.size();
    races_.resize(bytes);
    is_running = true;
  }

  void end_launch() override { is_running = false; }
  void begin_block() override { races_.block_barrier(); }
  void block_barrier() override { races_.block_barrier(); }
  void warp_barrier(int warp, uint32_t lanes) override { races_.warp_barrier(warp, lanes); }

  [[gnu::flatten]] void access(int thread, const void* address, size_t bytes,
                               Access access) override {
    if (is_on_own_stack(address)) return;
    if (recent_ != nullptr && recent_->holds(address, bytes)) return note_global(access);
    size_t first_byte = 0;
    for (const std::span<std::byte> variable : shared_) {
      if (lies_in(variable.data(), variable.size(), address, bytes)) {
        first_byte += static_cast<const std::byte*>(address) - variable.data();
        if (const char* race = races_.access(thread, first_byte, bytes, access)) fail(race);
        return;
      }
      first_byte += variable.size();
    }
    if (access == Access::kRead && is_constant(address, bytes)) return;
    recent_ = device().memory.find(address);
    if (recent_ == nullptr) fail("an access to the host's memory, or beyond a shared variable");
    if (!recent_->holds(address, bytes)) fail("an access beyond an allocation");
    note_global(access);
  }

 private:
  void note_global(Access access) const {
    recent_->is_written |= access != Access::kRead;
    if (recent_->is_written && is_early()) {
      fail("an access to memory that kernels write, before the wait for the launch before");
    }
  }

  bool is_constant(const void* address, size_t bytes) const {
    for (const dim3* index : {&threadIdx, &blockIdx, &blockDim, &gridDim}) {
      if (lies_in(index, sizeof(dim3), address, bytes)) return true;
    }
    const size_t image_bytes =
        reinterpret_cast<uintptr_t>(__bss_start) - reinterpret_cast<uintptr_t>(__executable_start);
    return lies_in(__executable_start, image_bytes, address, bytes) ||
           lies_in(launch_->parameters.data(), launch_->kernel->parameter_bytes, address, bytes);
  }

  const Launch* launch_ = nullptr;
  std::span<const std::span<std::byte>> shared_;
  const Memory::Allocation* recent_ = nullptr;
  Races races_;
} checker;

void check(const void* address, size_t bytes, Access access) {
  if (is_running) checker.access(static_cast<int>(threadIdx.x), address, bytes, access);
}

// The start of what UndefinedBehaviorSanitizer's handlers are given.
struct SourcePlace {
  const char* file;
  uint32_t line;
};

void fail_at(const char* reason, const SourcePlace& place) {
  if (!is_running) return;
  char text[512];
  std::snprintf(text, sizeof(text), "%s at %s:%u", reason, place.file, place.line);
  fail(text);
}

}  // namespace

extern "C" {

#define TERND_HOOKS(bytes)                                                         \
  void __tsan_read##bytes(void* address) { check(address, bytes, Access::kRead); } \
  void __tsan_write##bytes(void* address) { check(address, bytes, Access::kWrite); }
TERND_HOOKS(1)
TERND_HOOKS(2)
TERND_HOOKS(4)
TERND_HOOKS(8)
TERND_HOOKS(16)

void __tsan_read_range(void* address, size_t bytes) { check(address, bytes, Access::kRead); }
void __tsan_write_range(void* address, size_t bytes) { check(address, bytes, Access::kWrite); }

// For the host's code in the same files.
void __tsan_init() {}
void __tsan_vptr_update(void*, void*) {}
int __tsan_atomic32_fetch_add(int* count, int n, int) {
  return std::atomic_ref(*count).fetch_add(n);
}
int __tsan_atomic32_fetch_sub(int* count, int n, int) {
  return std::atomic_ref(*count).fetch_sub(n);
}
int64_t __tsan_atomic64_load(int64_t* counts, int) { return std::atomic_ref(*counts).load(); }

void __ubsan_handle_type_mismatch_v1(const SourcePlace* place, void*) {
  fail_at("a misaligned access", *place);
}

void __ubsan_handle_out_of_bounds(const SourcePlace* place, void*) {
  fail_at("an index beyond its array", *place);
}
}

}  // namespace ternd::emulator
