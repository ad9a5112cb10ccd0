#include "tests/emulator/fiber.h"

#include <sanitizer/asan_interface.h>
#include <sys/mman.h>

#include "kernels/check.h"

#ifdef __x86_64__
// Every shuffle costs 32 switches. swapcontext makes a system call, and Boost.Context saves the
// floating-point state, which kernels cannot change. The jump predicts better than a return would.
extern "C" void ternd_switch_stacks(void** from, void* const* to);
asm(R"(
  .pushsection .text
  .type ternd_switch_stacks, @function
ternd_switch_stacks:
  .irp saved, rbp, rbx, r12, r13, r14, r15
  push %\saved
  .endr
  mov %rsp, (%rdi)
  mov (%rsi), %rsp
  .irp saved, r15, r14, r13, r12, rbx, rbp, rcx
  pop %\saved
  .endr
  jmp *%rcx
  .size ternd_switch_stacks, . - ternd_switch_stacks
  .popsection
)");
#endif

namespace ternd::emulator {
namespace {

constexpr size_t kStackBytes = 256 << 10;
constexpr size_t kStackGuardBytes = 64 << 10;

Fiber* arriving = nullptr;

#ifdef __SANITIZE_ADDRESS__
// The stack that the last switch left, which is how that of the host's thread becomes known.
std::byte** left_stack = nullptr;
std::byte** left_top = nullptr;

void finish_switch(void* fake_stack) {
  const void* bottom = nullptr;
  size_t bytes = 0;
  __sanitizer_finish_switch_fiber(fake_stack, &bottom, &bytes);
  *left_stack = static_cast<std::byte*>(const_cast<void*>(bottom));
  *left_top = *left_stack + bytes;
}
#endif

}  // namespace

void Fiber::restart(void (*entry)()) {
  if (stack_ == nullptr) {
    void* range = mmap(nullptr, kStackGuardBytes + kStackBytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    TERND_CHECK(range != MAP_FAILED && mprotect(range, kStackGuardBytes, PROT_NONE) == 0);
    stack_ = static_cast<std::byte*>(range) + kStackGuardBytes;
    // Tops at one offset in their pages would all compete for the same few lines of the cache.
    static size_t made = 0;
    top_ = stack_ + kStackBytes - made++ * 448 % 4096;
  }
  ASAN_UNPOISON_MEMORY_REGION(stack_, top_ - stack_);
  entry_ = entry;
#ifdef __x86_64__
  // Six registers, the address to go to, and the place of a return address.
  auto** frame = reinterpret_cast<void**>(top_) - 8;
  frame[6] = reinterpret_cast<void*>(begin);
  frame[7] = nullptr;
  context_ = frame;
#else
  getcontext(&context_);
  context_.uc_stack = {.ss_sp = stack_, .ss_size = static_cast<size_t>(top_ - stack_)};
  makecontext(&context_, begin, 0);
#endif
}

void Fiber::begin() {
#ifdef __SANITIZE_ADDRESS__
  finish_switch(nullptr);
#endif
  arriving->entry_();
}

void Fiber::switch_to(Fiber& next) {
  if (&next == this) return;
  arriving = &next;
#ifdef __SANITIZE_ADDRESS__
  void* fake_stack = nullptr;
  left_stack = &stack_;
  left_top = &top_;
  __sanitizer_start_switch_fiber(&fake_stack, next.stack_, next.top_ - next.stack_);
#endif
#ifdef __x86_64__
  ternd_switch_stacks(&context_, &next.context_);
#else
  swapcontext(&context_, &next.context_);
#endif
#ifdef __SANITIZE_ADDRESS__
  finish_switch(fake_stack);
#endif
}

}  // namespace ternd::emulator
