#pragma once

#include "kernels/cuda/device.cuh"
#include "kernels/cuda/product/operands.h"

// Memory is idle while one launch ends and the next prepares its input. So a launch asks L2 for the
// first weights of the product that follows it.
namespace ternd::cuda {

inline constexpr int kPrefetchStride = 64;

// A product reads a task's weights as runs of panels, all at once and each from its start.
struct WeightRuns {
  const std::byte* weights = nullptr;
  const std::byte* up = nullptr;  // or null
  int64_t panel_bytes = 0;
  int count = 0;
  int panels = 0;  // in a run
  int longer = 0;  // the first runs have one panel more
  int lines = 0;   // to ask for in each, kPrefetchStride apart

  bool operator==(const WeightRuns&) const = default;
};

using NextWeights = std::array<WeightRuns, kMaxTasks>;

// The bytes that the memory delivers in the nanoseconds that a knob gives.
inline double prefetch_bytes(Stream& stream, KnobId knob, int estimate) {
  const double rate = stream.device().bytes_per_second;
  return rate > 0 ? rate * 1e-9 * stream.tuned(knob).value_or(estimate) : 0;
}

// Prefetches the share of thread number `thread` among `threads`.
__device__ __forceinline__ void prefetch_runs(const NextWeights& next, int thread, int threads) {
#pragma unroll 1
  for (const WeightRuns& runs : next) {
#pragma unroll 1
    for (int line = thread; line < runs.count * runs.lines; line += threads) {
      const int run = line / runs.lines;
      const int64_t at = (run * runs.panels + min(run, runs.longer)) * runs.panel_bytes +
                         line % runs.lines * kPrefetchStride;
      prefetch_to_l2(runs.weights + at);
      if (runs.up != nullptr) prefetch_to_l2(runs.up + at);
    }
  }
}

}  // namespace ternd::cuda
