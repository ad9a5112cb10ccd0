#pragma once

#include <cstdint>

#include "kernels/types.h"

namespace ternd {

inline constexpr int kDeltaHeadSize = 128;  // of keys and of values
inline constexpr int kConvolutionTaps = 4;

// The columns of a head's state are independent, and a strip of them stays in L1.
inline constexpr int kStateStripColumns = 32;
inline constexpr int kStateStrips = kDeltaHeadSize / kStateStripColumns;

// A recurrent state is a list of blocks of this size, as many to a page as fit.
inline constexpr int kStateBlockFloats = kDeltaHeadSize * kStateStripColumns;
inline constexpr int64_t kStateBlockBytes = kStateBlockFloats * sizeof(float);

// One DeltaNet layer's blocks: the strips of each value head, then the convolution's history, which
// is the last inputs of each query, key and value head as [head][tap][channel].
struct StateLayout {
  static constexpr int kHistoryFloats = (kConvolutionTaps - 1) * kDeltaHeadSize;
  static constexpr int kHistoriesPerBlock = kStateBlockFloats / kHistoryFloats;

  int key_heads = 0;
  int value_heads = 0;

  bool operator==(const StateLayout&) const = default;

  constexpr int mixed_heads() const { return 2 * key_heads + value_heads; }
  constexpr int strip_blocks() const { return value_heads * kStateStrips; }
  constexpr int blocks() const {
    return strip_blocks() + divide_up(mixed_heads(), kHistoriesPerBlock);
  }
};

}  // namespace ternd
