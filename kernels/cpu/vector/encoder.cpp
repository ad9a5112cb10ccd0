#include "kernels/cpu/vector/encoder.h"

#include "kernels/cpu/vector/encoder_blocks.h"
#include "kernels/cpu/vector/float_tile.h"

namespace ternd::cpu::TERND_ISA {
namespace {

void layer_norm(float* row, int width, const float* weights, const float* biases, float epsilon) {
  Floats sums = {};
  for (int k = 0; k < width; k += kLanes) sums += load(row + k);
  const Floats mean = splat(lane_sum(sums) / static_cast<float>(width));
  Floats squares = {};
  for (int k = 0; k < width; k += kLanes) {
    const Floats centred = load(row + k) - mean;
    squares = add_product(squares, centred, centred);
  }
  const float variance = lane_sum(squares) / static_cast<float>(width);
  const Floats scale = splat(1 / __builtin_sqrtf(variance + epsilon));
  for (int k = 0; k < width; k += kLanes) {
    const Floats normal = (load(row + k) - mean) * scale;
    store(row + k, add_product(load(biases + k), normal, load(weights + k)));
  }
}

// gelu(x) = max(x, 0) - |x| erfc(|x| / sqrt(2)) / 2. Formula 7.1.26 of Abramowitz and Stegun gives
// erfc within 1.5e-7.
void gelu(float* values, int count) {
  constexpr float kTerms[] = {-1.453152027F, 1.421413741F, -0.284496736F, 0.254829592F};
  for (int k = 0; k < count; k += kLanes) {
    const Floats x = load(values + k);
    const Floats size = magnitude(x);
    const Floats t = splat(1) / add_product(splat(1), size, splat(0.3275911F * 0.70710678F));
    Floats series = splat(1.061405429F / 2);
    TERND_UNROLL
    for (const float term : kTerms) series = add_product(splat(term / 2), series, t);
    const Floats tail = series * t * exponential(x * x * -0.5F);
    store(values + k, subtract_product(greater(x, Floats{}), size, tail));
  }
}

void gelu_tanh(float* values, int count) {
  for (int k = 0; k < count; k += kLanes) {
    const Floats x = load(values + k);
    store(values + k, x / (splat(1) + exponential((x + x * x * x * kGeluCube) * -kGeluSlope)));
  }
}

constexpr int kTileQueries = kMaxTileRows;

constexpr int whole_strips(int count) { return (count + kStripValues - 1) / kStripValues; }

int64_t workspace_floats(int head_size, int key_count) {
  return int64_t{2 * head_size + kTileQueries} * whole_strips(key_count) * kStripValues;
}

// Sets a tile's sums, kStrips strips at a time and then the rest in smaller tiles.
template <int kStrips>
void multiply_from(int strip, int strips, const FloatOperands& operands,
                   const FloatSource<kStripValues>& source) {
  for (; strip + kStrips <= strips; strip += kStrips) {
    multiply_tile<kTileQueries, kStrips>(operands, source, strip);
  }
  if constexpr (kStrips > 1) multiply_from<kStrips / 2>(strip, strips, operands, source);
}

// Keys become [strip of keys][column][key], and values [strip of columns][key][column], so that
// both halves of attention are the one floating-point product.
void pack_head(const reference::EncoderHead& head, float* keys, float* values) {
  const ptrdiff_t strip_floats = ptrdiff_t{head.size} * kStripValues;
  std::memset(keys + (whole_strips(head.key_count) - 1) * strip_floats, 0,
              sizeof(float) * strip_floats);
  for (ptrdiff_t key = 0; key < head.key_count; ++key) {
    float* column = keys + key / kStripValues * strip_floats + key % kStripValues;
    for (ptrdiff_t first = 0; first < head.size; first += kStripValues) {
      const ptrdiff_t from = key * head.stride + first;
      TERND_UNROLL
      for (int k = 0; k < kStripValues; ++k) {
        column[(first + k) * kStripValues] = head.keys[from + k];
      }
      std::memcpy(values + first * head.key_count + key * kStripValues, head.values + from,
                  sizeof(float) * kStripValues);
    }
  }
}

// Each score becomes exp(score - maximum). Returns their sum.
float weigh_scores(float* scores, int count, int padded) {
  for (int key = count; key < padded; ++key) scores[key] = -__builtin_inff();
  Floats maxima = load(scores);
  for (int key = kLanes; key < padded; key += kLanes) maxima = greater(maxima, load(scores + key));
  const Floats largest = splat(largest_lane(maxima));
  Floats totals = {};
  for (int key = 0; key < padded; key += kLanes) {
    const Floats weights = exponential(load(scores + key) - largest);
    store(scores + key, weights);
    totals += weights;
  }
  return lane_sum(totals);
}

// A head is a few lines of each row, too far apart for the processor to foresee. The thread's next
// task is usually the next head.
TERND_INLINE void prefetch_next_head(const reference::EncoderHead& head, int row) {
  for (int k = head.size; k < 2 * head.size; k += kStripValues) {
    const ptrdiff_t place = row * head.stride + k;
    __builtin_prefetch(head.queries + place, 0, 2);
    __builtin_prefetch(head.keys + place, 0, 2);
    __builtin_prefetch(head.values + place, 0, 2);
    __builtin_prefetch(head.outputs + place, 1, 2);
  }
}

void attend(const reference::EncoderHead& head) {
  const int size = head.size;
  const int key_strips = whole_strips(head.key_count);
  const int padded = key_strips * kStripValues;
  float* const keys = head.workspace;
  float* const values = keys + ptrdiff_t{size} * padded;
  float* const scores = values + ptrdiff_t{size} * padded;
  pack_head(head, keys, values);

  const Floats scale = splat(1 / __builtin_sqrtf(static_cast<float>(size)));
  for (int first = 0; first < head.query_count; first += kTileQueries) {
    // A short tile repeats its last query.
    const int count = smaller(kTileQueries, head.query_count - first);
    alignas(64) float tile[kTileQueries * kMaxHeadSize];
    for (int row = 0; row < kTileQueries; ++row) {
      const float* query = head.queries + (first + smaller(row, count - 1)) * head.stride;
      for (int k = 0; k < size; k += kLanes) store(tile + row * size + k, load(query + k) * scale);
      prefetch_next_head(head, first + row);
    }
    std::memset(scores, 0, sizeof(float) * kTileQueries * padded);
    multiply_from<kTileStrips>(0, key_strips, {tile, size, scores, padded, size},
                               {keys, ptrdiff_t{size} * kStripValues});
    float totals[kTileQueries];
    for (int row = 0; row < count; ++row) {
      totals[row] = weigh_scores(scores + ptrdiff_t{row} * padded, head.key_count, padded);
    }
    std::memset(tile, 0, sizeof(float) * kTileQueries * size);
    multiply_from<kTileStrips>(0, size / kStripValues, {scores, padded, tile, size, head.key_count},
                               {values, ptrdiff_t{head.key_count} * kStripValues});
    for (int row = 0; row < count; ++row) {
      float* output = head.outputs + (first + row) * head.stride;
      const Floats share = splat(1 / totals[row]);
      for (int k = 0; k < size; k += kLanes) store(output + k, load(tile + row * size + k) * share);
    }
  }
}

}  // namespace

const EncoderKernels kEncoderKernels = {
    .layer_norm = layer_norm,
    .gelu = gelu,
    .workspace_floats = workspace_floats,
    .attend = attend,
    .gelu_tanh = gelu_tanh,
    .attend_in_blocks = attend_in_blocks,
#ifndef TERND_ISA_NEON
    .round_to_shorts = round_to_shorts,
    .multiply_shorts = multiply_shorts,
#endif
};

}  // namespace ternd::cpu::TERND_ISA
