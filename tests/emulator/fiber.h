#pragma once

#include <cstddef>

#ifndef __x86_64__
#include <ucontext.h>
#endif

namespace ternd::emulator {

// A stack, and the place where its code stopped.
class Fiber {
 public:
  // Stands for whichever thread switches away from it.
  Fiber() = default;

  // The next switch to it calls `entry`, which must not return. It keeps its stack for ever.
  void restart(void (*entry)());

  bool holds(const void* address) const { return address >= stack_ && address < top_; }

  // Switches from this fiber, which must be running.
  void switch_to(Fiber& next);

 private:
  static void begin();

  std::byte* stack_ = nullptr;
  std::byte* top_ = nullptr;
  void (*entry_)() = nullptr;
#ifdef __x86_64__
  void* context_ = nullptr;
#else
  ucontext_t context_;
#endif
};

}  // namespace ternd::emulator
