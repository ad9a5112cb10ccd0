#include "server/jinja/budget.h"

#include <new>

#include "engine/base/error.h"
#include "kernels/check.h"

namespace ternd::jinja {
namespace {

// This allows about 150 nested macro calls, in well under a megabyte of stack.
constexpr int kMaxDepth = 1000;

struct Spending {
  bool running = false;
  RenderLimits limits;
  int64_t steps = 0;
  int64_t memory_bytes = 0;  // below zero if values from before the budget are freed
};

thread_local Spending spending;
thread_local int guard_depth = 0;

}  // namespace

Budget::Budget(const RenderLimits& limits) {
  TERND_CHECK(!spending.running);
  spending = {.running = true, .limits = limits};
}

Budget::~Budget() { spending.running = false; }

void spend(size_t steps) {
  if (!spending.running) return;
  if (steps > static_cast<size_t>(spending.limits.steps - spending.steps)) {
    fail("the template takes more than {} steps (limits.template_steps)", spending.limits.steps);
  }
  spending.steps += static_cast<int64_t>(steps);
}

DepthGuard::DepthGuard() {
  spend(1);
  if (guard_depth == kMaxDepth) fail("calls or data are nested too deeply");
  ++guard_depth;
}

DepthGuard::~DepthGuard() { --guard_depth; }

void* allocate_metered(size_t bytes) {
  if (spending.running) {
    if (bytes > static_cast<size_t>(spending.limits.memory_bytes - spending.memory_bytes)) {
      fail("the template needs more than {} bytes of memory", spending.limits.memory_bytes);
    }
    spend(bytes / 64);
    spending.memory_bytes += static_cast<int64_t>(bytes);
  }
  return ::operator new(bytes);
}

void free_metered(void* memory, size_t bytes) {
  if (spending.running) spending.memory_bytes -= static_cast<int64_t>(bytes);
  ::operator delete(memory);
}

}  // namespace ternd::jinja
