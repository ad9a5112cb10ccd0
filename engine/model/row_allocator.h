#pragma once

#include <cstdint>

#include "kernels/backend.h"

// Scratch memory is laid out by one function, which takes either of these, so that the memory plan
// cannot disagree with what is allocated.
namespace ternd {

struct RowAllocator {
  Backend& backend;

  Rows operator()(int count, int width) const {
    return {backend.allocate(Rows{{}, count, width}.bytes()), count, width};
  }
};

struct RowCounter {
  int64_t bytes = 0;

  Rows operator()(int count, int width) {
    const Rows rows{{}, count, width};
    bytes += rows.bytes();
    return rows;
  }
};

}  // namespace ternd
