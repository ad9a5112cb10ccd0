#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "kernels/reference/elementwise.h"

namespace ternd::turbo {

// An orthogonal transform that makes a head's values nearly Gaussian: fixed signs, and then the
// Kronecker product of a Paley and a Sylvester Hadamard matrix, so that no size is padded.
class HeadRotation {
 public:
  using Hadamard = void (*)(float* values, int count, int block);

  static bool exists(int head_size);

  explicit HeadRotation(int head_size, Hadamard hadamard = reference::hadamard);

  int head_size() const { return static_cast<int>(signs_.size()); }
  int blocks() const { return blocks_; }
  std::span<const float> signs() const { return signs_; }
  std::span<const float> paley() const { return paley_; }

  void apply(float* head) const;
  void undo(float* head) const;

 private:
  void mix_blocks(float* head, bool transposed) const;

  Hadamard hadamard_;
  int blocks_;
  std::vector<float> signs_;
  std::vector<float> paley_;  // [blocks][blocks], normalised
};

// The number of values must be a multiple of 8.
float squared_length(std::span<const float> values);

// Codes a rotated head in 2 to 4 bits, and gives the factor for its levels that keeps its length.
float encode(int bits, std::span<const float> head, uint8_t* codes);

int level(int bits, uint8_t code);

// After its scales, a strip has a block of codes for each 16 dimensions, laid out for byte products
// that add up four neighbours in each of 16 lanes. For keys a lane is a token and the depth runs
// over dimensions; for values it is the other way round. With i = lane % 8 * 4 + depth % 4, and
// vectors of 32 bytes, a code is in byte i of
//
//   8 bits  vector depth / 4 * 2 + lane / 8
//   4 bits  vector depth / 4, in nibble lane / 8
//   3 bits  the same for depths below 12; bit b of the others is that nibble's top bit in vector b
//   2 bits  vector depth / 8, in half depth / 4 % 2 of nibble lane / 8
enum class Side { kKeys, kValues };

inline constexpr int kBlockSize = 16;
inline constexpr int kVectorBytes = 32;

// In these two functions, `slot` is the token's place within the tile.
void write_token(Side side, int bits, std::span<const uint8_t> codes, float factor, int slot,
                 std::byte* tile);

// Gives the factor by which the levels are multiplied.
float read_token(Side side, int bits, const std::byte* tile, int slot, std::span<int> levels);

}  // namespace ternd::turbo
