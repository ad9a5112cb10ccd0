#pragma once

#include "kernels/cpu/vector/vector.h"
#include "kernels/reference/turbo_codec.h"
#include "kernels/turbo_format.h"

// The byte product of both halves of turbo attention, over blocks of 16 lanes by 16 depths:
//
//   sums[row][lane] = sum of inputs[row][depth] * (level(lane, depth) + kLevelOffset)
//
// The codes are unpacked in registers, once for all the rows.
namespace ternd::cpu::TERND_ISA {
namespace {

// Their sums leave half of the registers for unpacking.
inline constexpr int kMaxTurboRows = 4;

// Levels below 8 bits are raised to between 1 and 127, which suits every set's dot product.
template <int kBits>
inline constexpr int kLevelOffset =
    kBits == turbo::kPreciseBits ? kSignedDotOffset : turbo::kLargestLevel + 1;

// For look_up: entry i is the level of the code that starts at bit `shift` of i.
template <int kBits>
struct LevelTable {
  constexpr explicit LevelTable(int shift) {
    const int8_t* levels = kBits == 2   ? turbo::kLevels2
                           : kBits == 3 ? turbo::kLevels3
                                        : turbo::kLevels4;
    for (int i = 0; i < 4 * kLanes; ++i) {
      entries[i] = levels[i % 16 >> shift & ((1 << kBits) - 1)] + kLevelOffset<kBits>;
    }
  }

  uint8_t entries[4 * kLanes] = {};
};

template <int kBits, int kShift>
inline constexpr LevelTable<kBits> kLevelTable(kShift);

// The levels of four depths, for one part of the lanes.
template <int kBits, int kQuad>
TERND_INLINE Bytes unpack_quad(const std::byte* block, int part) {
  if constexpr (kBits == turbo::kPreciseBits) {
    return load_vector(block + (kQuad * kParts + part) * sizeof(Bytes));
  } else {
    Bytes pairs = {};
    if constexpr (kBits == 3 && kQuad == 3) {
      TERND_UNROLL
      for (int bit = 0; bit < 3; ++bit) {
        const Bytes others = load_nibble_pairs(block + bit * turbo::kVectorBytes, part);
        pairs |= shift_down(others & splat_byte(0x88), 3 - bit);
      }
    } else {
      pairs =
          load_nibble_pairs(block + (kBits == 2 ? kQuad / 2 : kQuad) * turbo::kVectorBytes, part);
    }
    const Bytes table = load_vector(kLevelTable<kBits, (kBits == 2 ? kQuad % 2 * 2 : 0)>.entries);
    return look_up(table, own_nibbles(pairs, part));
  }
}

struct BlockOperands {
  const std::byte* first_block;
  ptrdiff_t block_stride;
  int blocks;
  ptrdiff_t ahead;  // from a block to one that will be wanted
  const int8_t* inputs;
};

template <int kBits, int kRows, ptrdiff_t kInputStride, int kQuad = 0>
TERND_INLINE void add_block(const std::byte* block, const int8_t* inputs,
                            Ints (&sums)[kRows][kParts]) {
  Bytes levels[kParts];
  TERND_UNROLL
  for (int part = 0; part < kParts; ++part) levels[part] = unpack_quad<kBits, kQuad>(block, part);
  TERND_UNROLL
  for (int row = 0; row < kRows; ++row) {
    const InputQuad four = load_input_quad(inputs + row * kInputStride, kQuad);
    TERND_UNROLL
    for (int part = 0; part < kParts; ++part) {
      Ints& sum = sums[row][part];
      sum = kBits == turbo::kPreciseBits ? add_signed_dots(sum, levels[part], four)
                                         : add_dots(sum, levels[part], four);
      TERND_PIN(sum);
    }
  }
  if constexpr (kQuad < 3) add_block<kBits, kRows, kInputStride, kQuad + 1>(block, inputs, sums);
}

template <int kBits, int kRows, ptrdiff_t kInputStride>
TERND_INLINE void multiply_blocks(const BlockOperands& operands, Ints (&sums)[kRows][kParts]) {
  TERND_UNROLL
  for (int i = 0; i < kRows * kParts; ++i) sums[i / kParts][i % kParts] = Ints{};
  const std::byte* block = operands.first_block;
  for (int i = 0; i < operands.blocks; ++i, block += operands.block_stride) {
    prefetch(block + operands.ahead, kBits * turbo::kVectorBytes);
    add_block<kBits, kRows, kInputStride>(block, operands.inputs + i * turbo::kBlockSize, sums);
  }
}

}  // namespace
}  // namespace ternd::cpu::TERND_ISA
