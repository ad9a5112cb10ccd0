#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "server/base/request_limits.h"

namespace ternd::jinja {

// While a Budget lives, its thread throws an Error on going past `limits`. The count is
// thread-local, so that MeteredAllocator can charge every string and list to it.
class Budget {
 public:
  explicit Budget(const RenderLimits& limits);
  ~Budget();
  Budget(const Budget&) = delete;
  Budget& operator=(const Budget&) = delete;
};

void spend(size_t steps);
inline void spend_on_scan(size_t bytes) { spend(1 + bytes / 32); }

// One level of recursion, whether over the template or over its data. Costs a step.
class DepthGuard {
 public:
  DepthGuard();
  ~DepthGuard();
  DepthGuard(const DepthGuard&) = delete;
  DepthGuard& operator=(const DepthGuard&) = delete;
};

void* allocate_metered(size_t bytes);
void free_metered(void* memory, size_t bytes);

template <typename T>
struct MeteredAllocator {
  using value_type = T;

  MeteredAllocator() = default;
  template <typename U>
  MeteredAllocator(const MeteredAllocator<U>&) {}

  T* allocate(size_t count) { return static_cast<T*>(allocate_metered(count * sizeof(T[1]))); }
  void deallocate(T* memory, size_t count) { free_metered(memory, count * sizeof(T[1])); }
  bool operator==(const MeteredAllocator&) const = default;
};

template <typename T>
using MeteredVector = std::vector<T, MeteredAllocator<T>>;

}  // namespace ternd::jinja
