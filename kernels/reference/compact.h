#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "kernels/half.h"
#include "kernels/weight_format.h"

// The words of a block in its CompactForm. A quad is four neighbouring weights, and byte k of a
// word that serves quads is for weight k of each. A string of fields starts at its first word's low
// bit.
//
// With a codebook, the words are:
//
//   codes       the low byte of each entry's index
//   signs       bit q % 8 of word q / 8 is the top bit of quad q's codes
//   sub-scales  a string of nibbles, each of which is half of an odd sub-scale, rounded down
//   high bits   a string with the rest of each index, and above it the top bit that an entry's
//               codes share, if they do
//
// In base 3, each byte is a fraction of 256, whose leading five digits are codes. Digits 0 to 3 of
// word w are quads 4w to 4w + 3, and digit 4 of the first four words is quad 28 + w.
namespace ternd::reference {

inline constexpr int kMostCompactWords = 27;

struct CompactBlock {
  Half scale = 0;
  std::array<uint32_t, kMostCompactWords> words{};
};

// `bytes` is one block as GGUF stores it.
CompactBlock compact_block(const WeightFormat& format, const std::byte* bytes);

}  // namespace ternd::reference
