#pragma once

#include <cstdint>
#include <span>

#include "kernels/backend.h"

namespace ternd {

inline Buffer upload_new(std::span<const float> values, Backend& backend) {
  const Buffer buffer = backend.allocate(static_cast<int64_t>(values.size_bytes()));
  backend.upload(buffer, values);
  return buffer;
}

// The first `count` rows of a buffer, for a layer that may be narrower than the buffer is.
inline Rows rows_in(Rows buffer, int count, int width) { return {buffer.buffer, count, width}; }

// One function lays out a model's scratch memory. It is given a RowAllocator to allocate it, and a
// RowCounter to plan it, so the memory plan cannot disagree with what is allocated.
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
