// Products of 16-bit integers, for x86's sets. The sums are exact, so no tile's shape can change a
// result. encoder_kernels.h has the layouts.
#include "kernels/cpu/vector/encoder.h"

namespace ternd::cpu::TERND_ISA {
namespace {

using Shorts = int16_t __attribute__((vector_size(2 * kLanes)));

// A row whose length is below this rounds to zeros.
constexpr float kShortestRow = 1e-15F;

// The sums take three quarters of the registers.
constexpr int kTilePanels = kParts == 1 ? 4 : 1;

constexpr int kChunkPairs = kShortChunk / 2;
constexpr int kPairBytes = kPanelRows * 2 * sizeof(int16_t);

// `ahead` is the start of a panel's worth of weights to prefetch.
template <int kPanels>
__attribute__((noinline)) void multiply_tile(const ShortProduct& product, int first_token,
                                             int first_panel, const std::byte* ahead) {
  constexpr int kVectors = kPanels * kParts;
  const ptrdiff_t panel_bytes = product.panel_bytes;
  const ptrdiff_t stride = product.output_stride;
  const int tokens = smaller(kShortTileTokens, product.tokens - first_token);
  const std::byte* const panels = product.panels + first_panel * panel_bytes;
  float* const outputs = product.outputs + first_token * stride + first_panel * kPanelRows;
  for (int token = 0; token < tokens; ++token) {
    prefetch(reinterpret_cast<const std::byte*>(outputs + token * stride),
             kPanels * kPanelRows * sizeof(float));
  }

  Ints sums[kShortTileTokens][kVectors] = {};
  const int16_t* inputs = product.inputs + ptrdiff_t{first_token} * product.columns;
  const std::byte* weights = panels + kShortScaleBytes;
  TERND_NO_UNROLL
  for (int left = product.columns; left > 0; left -= kShortChunk) {
    TERND_UNROLL
    for (int pair = 0; pair < kChunkPairs; ++pair) {
      __builtin_prefetch(ahead + pair * kPairBytes, 0, 2);
      Bytes parts[kVectors];
      TERND_UNROLL
      for (int i = 0; i < kVectors; ++i) {
        parts[i] = load_vector(weights + i / kParts * panel_bytes + pair * kPairBytes +
                               i % kParts * sizeof(Bytes));
      }
      TERND_UNROLL
      for (int token = 0; token < kShortTileTokens; ++token) {
        const Ints input = splat_int(load_word(inputs + token * kShortChunk + 2 * pair));
        TERND_UNROLL
        for (int i = 0; i < kVectors; ++i) {
          sums[token][i] = add_short_dots(sums[token][i], parts[i], input);
          TERND_PIN(sums[token][i]);
        }
      }
    }
    inputs += kShortTileTokens * kShortChunk;
    weights += kChunkPairs * kPairBytes;
    ahead += kChunkPairs * kPairBytes;
  }

  const float* const biases = product.biases;
  const float* const input_scales = product.input_scales + first_token;
  const bool accumulate = product.accumulate;
  TERND_UNROLL
  for (int i = 0; i < kVectors; ++i) {
    const auto scales =
        Floats(load_vector(panels + i / kParts * panel_bytes + i % kParts * sizeof(Floats)));
    const Floats bias =
        biases != nullptr ? load(biases + first_panel * kPanelRows + i * kLanes) : Floats{};
    TERND_UNROLL
    for (int token = 0; token < kShortTileTokens; ++token) {
      if (token >= tokens) break;
      float* const to = outputs + token * stride + i * kLanes;
      const Floats sum =
          add_product(bias, to_floats(sums[token][i]), scales * splat(input_scales[token]));
      store(to, accumulate ? load(to) + sum : sum);
    }
  }
}

// Between them, the tiles prefetch the panels that come next.
template <int kPanels>
void multiply_panels(const ShortProduct& product, int first_panel) {
  for (int tile = 0; tile * kShortTileTokens < product.tokens; ++tile) {
    const int next_panel = first_panel + kPanels + smaller(tile, kPanels - 1);
    multiply_tile<kPanels>(product, tile * kShortTileTokens, first_panel,
                           product.panels + next_panel * product.panel_bytes);
  }
}

}  // namespace

float round_to_shorts(const float* row, int width, int chunk_stride, int16_t* shorts) {
  Floats squares = {};
  for (int k = 0; k < width; k += kLanes) {
    squares = add_product(squares, load(row + k), load(row + k));
  }
  const float length = __builtin_sqrtf(lane_sum(squares));
  const Floats inverse = splat(length < kShortestRow ? 0 : kShortRowLength / length);
  for (int first = 0; first < width; first += kShortChunk, shorts += chunk_stride) {
    TERND_UNROLL
    for (int k = 0; k < kShortChunk; k += kLanes) {
      const Shorts rounded =
          __builtin_convertvector(nearest_ints(load(row + first + k) * inverse), Shorts);
      std::memcpy(shorts + k, &rounded, sizeof rounded);
    }
  }
  return length / kShortRowLength;
}

void multiply_shorts(const ShortProduct& product) {
  int panel = 0;
  for (; panel + kTilePanels <= product.panel_count; panel += kTilePanels) {
    multiply_panels<kTilePanels>(product, panel);
  }
  for (; panel < product.panel_count; ++panel) multiply_panels<1>(product, panel);
}

}  // namespace ternd::cpu::TERND_ISA
