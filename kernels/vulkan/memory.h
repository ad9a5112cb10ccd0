#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <vector>

#include "kernels/backend.h"
#include "kernels/vulkan/context.h"

namespace ternd::vulkan {

// Bytes that are in a row on the device.
struct Piece {
  VkBuffer buffer = nullptr;
  int64_t offset = 0;
  int64_t bytes = 0;
  Address address = 0;
  std::byte* host = nullptr;  // if the host can reach them

  Piece after(int64_t skipped) const {
    return {buffer, offset + skipped, bytes - skipped, address + skipped,
            host != nullptr ? host + skipped : nullptr};
  }
};

// What a Buffer points into. It is cut into chunks where it is larger than a card can allocate.
struct Allocation {
  int64_t bytes = 0;
  int64_t chunk_bytes = 0;  // of all but the last
  std::vector<Piece> chunks;
  std::map<int64_t, Address> tables;  // by their strides; see Stream::table_of
};

inline Allocation& allocation_of(Buffer buffer) {
  return *static_cast<Allocation*>(buffer.allocation);
}

// From the buffer to the end of its chunk.
Piece piece_of(Buffer buffer);

// These give 0 for no buffer. Rows that are not in one chunk are a DeviceError.
Address address(Buffer buffer);
Address address(const Rows& rows);
inline Address address(const std::optional<Buffer>& buffer) {
  return buffer ? address(*buffer) : 0;
}
inline Address address(const std::optional<Rows>& rows) { return rows ? address(*rows) : 0; }

enum class Side { kDevice, kHost };

// Allocations that are freed together. Each is aligned to 256 bytes.
class Memory {
 public:
  explicit Memory(Context& context) : context_(context) {}
  Memory(const Memory&) = delete;
  Memory& operator=(const Memory&) = delete;
  ~Memory();

  // Both throw std::bad_alloc, and then keep nothing. A chunk has as many whole units as fit in
  // `chunk_bytes`, and at least one.
  Buffer allocate(int64_t bytes, Side side, int64_t unit, int64_t chunk_bytes);
  Piece allocate_whole(int64_t bytes, Side side);

 private:
  struct Block {
    Piece piece;
    VkDeviceMemory memory = nullptr;
    int64_t counted_bytes = 0;
  };

  Piece add_block(int64_t bytes, Side side);
  void allocate_block(Block& block, Side side);
  void keep_blocks(size_t count);

  Context& context_;
  std::vector<Block> blocks_;
  std::array<Piece, 2> slabs_;  // what is left for small allocations, on each side
  std::deque<Allocation> allocations_;
};

}  // namespace ternd::vulkan
