#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <utility>
#include <vector>

namespace ternd::gpu {

// Pinned memory that lasts for one step, perhaps with a twin on the device. Steps that ask for
// about the same sizes get the same addresses.
class StepArena {
 public:
  struct Place {
    std::byte* host = nullptr;
    std::byte* device = nullptr;
  };
  using Allocate = std::function<Place(int64_t bytes)>;

  StepArena(int64_t chunk_bytes, Allocate allocate)
      : chunk_bytes_(chunk_bytes), allocate_(std::move(allocate)) {
    chunks_.push_back({allocate_(chunk_bytes), chunk_bytes});
  }

  Place take(size_t bytes) {
    const auto size = static_cast<int64_t>(std::bit_ceil(std::max(bytes, kLeastBytes)));
    auto chunk = std::ranges::find_if(
        chunks_, [size](const Chunk& each) { return each.capacity - each.taken >= size; });
    if (chunk == chunks_.end()) {
      const int64_t capacity = std::max(size, chunk_bytes_);
      chunk = chunks_.insert(chunk, {allocate_(capacity), capacity});
    }
    return chunk->at(std::exchange(chunk->taken, chunk->taken + size));
  }

  // Calls send(place, bytes) for what has been taken since the last call.
  template <typename Send>
  void send_new(const Send& send) {
    for (Chunk& chunk : chunks_) {
      if (chunk.taken > chunk.sent) send(chunk.at(chunk.sent), chunk.taken - chunk.sent);
      chunk.sent = chunk.taken;
    }
  }

  void reset() {
    for (Chunk& chunk : chunks_) chunk.taken = chunk.sent = 0;
  }

 private:
  static constexpr size_t kLeastBytes = 1024;

  struct Chunk {
    Place start;
    int64_t capacity = 0;
    int64_t taken = 0;
    int64_t sent = 0;

    Place at(int64_t offset) const { return {start.host + offset, start.device + offset}; }
  };

  int64_t chunk_bytes_;
  Allocate allocate_;
  std::vector<Chunk> chunks_;
};

}  // namespace ternd::gpu
