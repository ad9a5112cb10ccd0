#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/cpu/kernel_set.h"
#include "kernels/reference/encoder.h"

// The part of a KernelSet that only encoders use.
namespace ternd::cpu {

// x86 multiplies 16-bit integers ("shorts") twice as fast as floats. A row of weights, like a row
// of activations, is scaled to this Euclidean length and rounded. So no value overflows 16 bits,
// and by Cauchy and Schwarz no sum overflows 32, however uneven the row. The rounding of a row of
// 1,024 values is about as coarse as f16's.
inline constexpr float kShortRowLength = 32000;

// A panel of shorts is [kPanelRows] float scales, and then [pair of columns][row][2].
inline constexpr int kShortScaleBytes = kPanelRows * sizeof(float);

// Activations are [tile][chunk][kShortTileTokens][kShortChunk]. A row is whole chunks.
inline constexpr int kShortTileTokens = 6;
inline constexpr int kShortChunk = 16;

// Some tokens times some consecutive panels.
struct ShortProduct {
  const int16_t* inputs;  // whole tiles, though only `tokens` results are written
  const float* input_scales;
  int tokens;
  int columns;
  const std::byte* panels;
  int panel_count;
  int64_t panel_bytes;
  const float* biases;  // or null
  float* outputs;
  int64_t output_stride;
  bool accumulate;
};

// A tower's attention takes the keys in blocks, and its queries in tiles whose size divides this.
inline constexpr int kTowerBlockKeys = 96;
inline constexpr int kTowerTileQueries = 64;

// A block's keys, values and one tile's scores, and each query's values, sums, maximum and total.
constexpr int64_t tower_workspace_floats(int head_size, int query_count) {
  return int64_t{kTowerBlockKeys} * (2 * head_size + kTowerTileQueries) +
         int64_t{round_up(query_count, kTowerTileQueries)} * (2 * head_size + 2);
}

// Every width, count and head size here is a multiple of 16, but a tower's heads are of 8.
struct EncoderKernels {
  void (*layer_norm)(float* row, int width, const float* weights, const float* biases,
                     float epsilon);
  void (*gelu)(float* values, int count);
  int64_t (*workspace_floats)(int head_size, int key_count);
  void (*attend)(const reference::EncoderHead& head);
  void (*gelu_tanh)(float* values, int count);
  // For thousands of keys. Its workspace is `tower_workspace_floats`.
  void (*attend_in_blocks)(const reference::EncoderHead& head);

  // These two are null where shorts are no faster than floats. The first writes a chunk at every
  // `chunk_stride` shorts, and returns what a unit is worth.
  float (*round_to_shorts)(const float* row, int width, int chunk_stride, int16_t* shorts);
  void (*multiply_shorts)(const ShortProduct& product);
};

}  // namespace ternd::cpu
