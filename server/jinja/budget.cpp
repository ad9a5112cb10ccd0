#include "server/jinja/budget.h"

#include <new>

#include "engine/base/error.h"
#include "kernels/check.h"

namespace ternd::jinja {
namespace {

// About 150 nested macro calls, in well under a megabyte of stack.
constexpr int kMaxDepth = 1000;

struct Meter {
  bool running = false;
  RenderLimits limits;
  int64_t steps = 0;
  int64_t memory_bytes = 0;  // below zero if values from before the budget are freed
};

thread_local Meter meter;
thread_local int guard_depth = 0;

}  // namespace

Budget::Budget(const RenderLimits& limits) {
  TERND_CHECK(!meter.running);
  meter = {.running = true, .limits = limits};
}

Budget::~Budget() { meter.running = false; }

void spend(size_t steps) {
  if (!meter.running) return;
  if (steps > static_cast<size_t>(meter.limits.steps - meter.steps)) {
    fail("the template takes more than {} steps (limits.template_steps)", meter.limits.steps);
  }
  meter.steps += static_cast<int64_t>(steps);
}

DepthGuard::DepthGuard() {
  spend(1);
  if (guard_depth == kMaxDepth) fail("calls or data are nested too deeply");
  ++guard_depth;
}

DepthGuard::~DepthGuard() { --guard_depth; }

void* allocate_metered(size_t bytes) {
  if (meter.running) {
    if (bytes > static_cast<size_t>(meter.limits.memory_bytes - meter.memory_bytes)) {
      fail("the template needs more than {} bytes of memory", meter.limits.memory_bytes);
    }
    spend(bytes / 64);
    meter.memory_bytes += static_cast<int64_t>(bytes);
  }
  return ::operator new(bytes);
}

void free_metered(void* memory, size_t bytes) {
  if (meter.running) meter.memory_bytes -= static_cast<int64_t>(bytes);
  ::operator delete(memory);
}

}  // namespace ternd::jinja
