#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "kernels/backend.h"

namespace ternd::cpu {

// Memory that is freed all at once. It asks for huge pages, and takes RAM only where it is touched.
class Arena {
 public:
  Arena() = default;
  ~Arena();
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;

  // Zeroed and 64-byte aligned. Throws std::bad_alloc.
  std::byte* allocate(int64_t bytes);

 private:
  std::vector<std::span<std::byte>> mappings_;
  std::span<std::byte> free_;
};

// Working memory whose content does not outlast an operation. It grows, so once the largest step
// has been seen, steps allocate nothing.
class Scratch {
 public:
  // 64-byte aligned.
  template <typename Value>
  Value* reserve(int64_t count) {
    const size_t lines = divide_up<size_t>(count * sizeof(Value), sizeof(Line));
    if (lines > lines_.size()) lines_ = std::vector<Line>(lines);
    return reinterpret_cast<Value*>(lines_.data());
  }

 private:
  struct alignas(64) Line {
    std::byte bytes[64];
  };

  std::vector<Line> lines_;
};

// On the CPU, a Buffer's allocation is a plain address.
template <typename Value = std::byte>
Value* address(Buffer buffer) {
  return reinterpret_cast<Value*>(static_cast<std::byte*>(buffer.allocation) + buffer.offset);
}

// Null if there is no buffer.
inline const float* floats_of(const std::optional<Buffer>& buffer) {
  return buffer ? address<float>(*buffer) : nullptr;
}

inline std::span<float> row_of(const Rows& rows, int row) {
  return {address<float>(rows.buffer) + int64_t{row} * rows.width, static_cast<size_t>(rows.width)};
}

}  // namespace ternd::cpu
