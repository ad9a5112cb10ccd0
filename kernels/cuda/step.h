#pragma once

#include <cstdint>

#include "kernels/batch.h"

namespace ternd::cuda {

// A Batch's arrays on the device.
struct Step {
  const Token* tokens = nullptr;
  const Position* positions = nullptr;
  const RopePosition* rope_positions = nullptr;
  const PageId* pages = nullptr;
  const Batch::Run* runs = nullptr;
  const int32_t* output_rows = nullptr;
  int row_count = 0;
  int run_count = 0;

  bool operator==(const Step&) const = default;
};

}  // namespace ternd::cuda
