#pragma once

#include <algorithm>

#include "kernels/cuda/device.cuh"
#include "kernels/cuda/product/batch_product.h"

// The integer products of several tokens copy their operands into a ring of stages in shared
// memory, and all of those but the one in use are in flight.
namespace ternd::cuda {

struct IntegerProducts : BatchProducts {
  int stages = 0;

  bool operator==(const IntegerProducts&) const = default;
};

using IntegerKernel = void (*)(IntegerProducts);

__device__ __forceinline__ void await_oldest_stage(int stages) {
  if (stages >= 8) {
    await_copies<6>();
  } else if (stages >= 6) {
    await_copies<4>();
  } else if (stages >= 4) {
    await_copies<2>();
  } else if (stages == 3) {
    await_copies<1>();
  } else {
    await_copies<0>();
  }
}

struct RingNeeds {
  int fixed_bytes = 0;  // of a block's shared memory, beside its ring
  int stage_bytes = 0;
  int stages = 0;  // that a row goes through
  int blocks = 0;
  int most_resident = 0;  // blocks that a multiprocessor's registers can hold
};

// Gives at least two stages, which must fit. The estimate is as many as leave room for the resident
// blocks.
inline int choose_stages(Stream& stream, const RingNeeds& needs) {
  constexpr int kReservedBytes = 1024;  // of each block
  constexpr int kMostStages = 8;
  const Gpu& device = stream.device();
  const auto fitting = [&](int resident) {
    const int room = (device.shared_bytes + kReservedBytes) / resident - kReservedBytes;
    return (room - needs.fixed_bytes) / needs.stage_bytes;
  };
  const int resident =
      std::min(divide_up(needs.blocks, device.multiprocessors), needs.most_resident);
  const int wanted = stream.tuned(KnobId::kTileStages).value_or(fitting(resident));
  return std::clamp(std::min({wanted, fitting(1), needs.stages + 1}), 2, kMostStages);
}

}  // namespace ternd::cuda
