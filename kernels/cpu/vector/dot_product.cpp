// Products with quantized weights, for the sets that have a dot product of bytes. Tokens go in
// tiles, in one of two orders, and their activations lie in that order:
//
//   packed     [tile][chunk][token]   each tile goes through the panel, and unpacks what it reads
//   unpacked   [chunk][token]         all tiles share each chunk, unpacked once into L1
#include "kernels/cpu/instruction_sets.h"
#include "kernels/cpu/vector/dot_tile.h"
#include "kernels/cpu/vector/kernels.h"

namespace ternd::cpu::TERND_ISA {
namespace {

// Sub-scales are so dear to unpack that more tiles than this do better to share them.
constexpr int kMostPackedTilesWithFactors = 3;

// Tiles of even size: 9 tokens are 5 + 4.
class Tiles {
 public:
  explicit Tiles(int tokens, int most = kDotTileTokens)
      : count_((tokens + most - 1) / most),
        short_size_(tokens / count_),
        long_tiles_(tokens % count_) {}

  int count() const { return count_; }
  int first(int tile) const { return tile * short_size_ + smaller(tile, long_tiles_); }
  int size(int tile) const { return tile < long_tiles_ ? short_size_ + 1 : short_size_; }

  int holding(int token) const {
    const int tile = token / (short_size_ + 1);
    return tile < long_tiles_ ? tile : (token - long_tiles_) / short_size_;
  }

 private:
  int count_;
  int short_size_;
  int long_tiles_;
};

// The tiles of the packed order. With blocks of one step, whole tiles of a pair of panels leave too
// few registers, and smaller ones are a tenth faster.
template <typename Shape>
Tiles packed_tiles(int tokens) {
  if constexpr (kParts == 1 && Shape::kSteps == 1) {
    if (tokens > kDotTileTokens && has_slow_broadcasts())
      return Tiles(tokens, kDotTileTokens * 3 / 4);
  }
  return Tiles(tokens);
}

template <typename Shape>
constexpr int kPackedTokens = Shape::kHasFactors
                                  ? smaller(kMostPackedTokens,
                                            kMostPackedTilesWithFactors* kDotTileTokens)
                                  : kMostPackedTokens;

// A pair of panels with sub-scales has registers only for smaller tiles, which need the unpacked
// order. Fewer tokens than half a tile wait for memory, and gain nothing.
template <typename Shape>
constexpr int kFewestPairTokens =
    Shape::kHasFactors ? kPackedTokens<Shape> + 1 : kDotTileTokens / 2;

// Fewer tokens than this wait for memory with 8-bit weights, and Zen 5 reads one stream of it a
// tenth faster than two.
constexpr int kFewestPlainPairTokens = 32;

template <typename Shape, int kPanels>
struct UnpackedChunk {
  static constexpr int kTileTokens = kPanels == 1 ? kDotTileTokens : kDotTileTokens * 3 / 4;

  BlockFactors<Shape> factors[Shape::kChunkBlocks][kPanels];
  UnpackedCodes<Shape> codes[Shape::kChunkBlocks][kPanels];
  int blocks;

  __attribute__((noinline)) void multiply(const ActivationChunk<Shape>* inputs, const Tiles& tiles,
                                          float* sums, WeightsAhead ahead) const {
    for (int tile = 0; tile < tiles.count(); ++tile, ahead.next += kChunkSteps * ahead.step_bytes) {
      const int first = tiles.first(tile);
      multiply_tile(inputs + first, tiles.size(tile), sums + first * kPanelRows, ahead);
    }
  }

 private:
  static constexpr int kFewestTokens = smaller(kPackedTokens<Shape> + 1, (kTileTokens + 1) / 2);

  template <int kTokens = kTileTokens>
  __attribute__((noinline)) void multiply_tile(const ActivationChunk<Shape>* inputs, int tokens,
                                               float* __restrict sums, WeightsAhead ahead) const {
    if constexpr (kTokens > kFewestTokens) {
      if (tokens < kTokens) return multiply_tile<kTokens - 1>(inputs, tokens, sums, ahead);
    }
    TERND_NO_UNROLL
    for (int b = 0; b < (Shape::kChunkBlocks == 1 ? 1 : blocks); ++b) {
      DotTile<Shape, kPanels, kTokens, UnpackedCodes<Shape>>{factors[b], codes[b], inputs, b}
          .add_to(sums, ahead);
    }
  }
};

template <typename Shape>
__attribute__((noinline)) void quantize_token(const float* input, int columns, int code_offset,
                                              int tokens, ActivationChunk<Shape>* chunks) {
  for (int b = 0; b < columns / Shape::kWeights; ++b) {
    chunks[b / Shape::kChunkBlocks * tokens].blocks[b % Shape::kChunkBlocks].quantize(
        input + b * Shape::kWeights, code_offset);
  }
}

template <WeightType kType>
struct DotProduct {
  using Block = PackedBlock<kType>;
  using Shape = typename Block::Shape;
  using Chunk = ActivationChunk<Shape>;

  static int64_t activation_bytes(int columns) { return sizeof(Chunk) * chunk_count(columns); }

  static void prepare(const float* input, int columns, int token, int tokens,
                      std::byte* activations) {
    int first = 0;
    if (tokens <= kPackedTokens<Shape>) {
      const Tiles tiles = packed_tiles<Shape>(tokens);
      first = tiles.first(tiles.holding(token));
      tokens = tiles.size(tiles.holding(token));
    }
    Chunk* chunks = reinterpret_cast<Chunk*>(activations) + first * chunk_count(columns);
    quantize_token(input, columns, Block::kCodeOffset, tokens, chunks + token - first);
  }

  template <int kPanels>
  static void multiply_panels(const std::byte* panel, int columns, const std::byte* activations,
                              int tokens, float* sums) {
    for (int i = 0; i < kPanels; ++i) {
      std::memset(sums + i * kPanelSums, 0, sizeof(float) * kPanelRows * tokens);
    }
    const auto* chunks = reinterpret_cast<const Chunk*>(activations);
    if constexpr (kPackedTokens<Shape> < kMaxProductTokens) {
      if (tokens > kPackedTokens<Shape>) {
        return multiply_unpacked<kPanels>(panel, columns / Shape::kWeights, chunks, tokens, sums);
      }
    }
    if constexpr (kPanels == 1 || !Shape::kHasFactors) {
      multiply_packed<kPanels>(panel, columns, chunks, tokens, sums);
    }
  }

  static constexpr auto multiply = multiply_panels<1>;

 private:
  static constexpr int kBlockBytes = Block::Layout::kBytes;
  static constexpr int kChunkBytes = Shape::kChunkBlocks * kBlockBytes;
  static_assert(kBlockBytes % Shape::kSteps == 0);

  static ptrdiff_t chunk_count(int columns) {
    return (columns + kChunkColumns - 1) / kChunkColumns;
  }

  // Between them, the tiles prefetch as much as they read.
  static int step_bytes(const Tiles& tiles) {
    return (kBlockBytes / Shape::kSteps - 1) / tiles.count() + 1;
  }

  template <int kPanels>
  static void multiply_unpacked(const std::byte* panel, int blocks, const Chunk* chunks, int tokens,
                                float* sums) {
    UnpackedChunk<Shape, kPanels> weights;
    const Tiles tiles(tokens, weights.kTileTokens);
    const int panel_bytes = blocks * kBlockBytes;
    for (int first = 0; first < blocks; first += Shape::kChunkBlocks, chunks += tokens) {
      weights.blocks = smaller(Shape::kChunkBlocks, blocks - first);
      TERND_NO_UNROLL
      for (int b = 0; b < weights.blocks; ++b, panel += kBlockBytes) {
        TERND_NO_UNROLL
        for (int i = 0; i < kPanels; ++i) {
          const Block block{panel + i * panel_bytes};
          block.unpack(weights.factors[b][i]);
          block.unpack(weights.codes[b][i]);
        }
      }
      weights.multiply(chunks, tiles, sums, {panel + kChunkBytes, step_bytes(tiles), panel_bytes});
    }
  }

  template <int kPanels>
  static void multiply_packed(const std::byte* panel, int columns, const Chunk* chunks, int tokens,
                              float* sums) {
    const int blocks = columns / Shape::kWeights;
    const int panel_bytes = blocks * kBlockBytes;
    if constexpr (kParts == 1) {
      // With steps of no bytes, the tile's prefetches stay on the line that it starts with.
      if (tokens == 1 && prefetches_best_unaided()) {
        return multiply_tile<kPanels>(panel, blocks, chunks, 1, sums, {panel, 0, panel_bytes});
      }
    }
    if (tokens <= kDotTileTokens) {
      // Nothing that looks a fixed distance ahead reaches the start of a pair's second panel.
      const bool is_short_pair = kPanels > 1 && panel_bytes <= 4 * kPrefetchDistance;
      const int distance = is_short_pair ? kPanels * panel_bytes : kPrefetchDistance;
      return multiply_tile<kPanels>(panel, blocks, chunks, tokens, sums,
                                    {panel + distance, kBlockBytes / Shape::kSteps, panel_bytes});
    }
    const Tiles tiles = packed_tiles<Shape>(tokens);
    WeightsAhead next_panels{panel + kPanels * panel_bytes, step_bytes(tiles), panel_bytes};
    for (int tile = 0; tile < tiles.count(); ++tile) {
      const int first = tiles.first(tile);
      multiply_tile<kPanels>(panel, blocks, chunks + first * chunk_count(columns), tiles.size(tile),
                             sums + first * kPanelRows, next_panels);
      next_panels.next += blocks * Shape::kSteps * next_panels.step_bytes;
    }
  }

  template <int kPanels, int kTokens = smaller(kMostPackedTokens, kDotTileTokens)>
  __attribute__((noinline)) static void multiply_tile(const std::byte* panel, int blocks,
                                                      const Chunk* chunks, int tokens,
                                                      float* __restrict sums, WeightsAhead ahead) {
    if constexpr (kTokens > (kPanels == 1 ? 1 : kFewestPairTokens<Shape>)) {
      if (tokens < kTokens) {
        return multiply_tile<kPanels, kTokens - 1>(panel, blocks, chunks, tokens, sums, ahead);
      }
    }
    for (int first = 0; first < blocks; first += Shape::kChunkBlocks, chunks += kTokens) {
      const int count = smaller(Shape::kChunkBlocks, blocks - first);
      TERND_NO_UNROLL
      for (int b = 0; b < count; ++b, panel += kBlockBytes) {
        Block codes[kPanels];
        BlockFactors<Shape> factors[kPanels];
        TERND_UNROLL
        for (int i = 0; i < kPanels; ++i) {
          codes[i] = {panel + i * ahead.panel_bytes};
          codes[i].unpack(factors[i]);
        }
        DotTile<Shape, kPanels, kTokens, Block>{factors, codes, chunks, b}.add_to(sums, ahead);
      }
    }
  }
};

template <WeightType kType>
struct DotMatrix {
  static MatrixKernels table() {
    MatrixKernels kernels = QuantizedMatrix<DotProduct>::Of<kType>::table();
    // A narrower set's vectors already share each quad of inputs, among the parts of one panel.
    if constexpr (kParts == 1 && weight_format(kType).is_quantized()) {
      using Product = DotProduct<first_alike(kType)>;
      if (has_slow_broadcasts()) kernels.multiply_pair = Product::template multiply_panels<2>;
      kernels.fewest_pair_tokens = kFewestPairTokens<typename Product::Shape>;
      if (weight_format(kType).code_bits == 8 && reads_one_stream_best()) {
        kernels.fewest_pair_tokens = kFewestPlainPairTokens;
      }
      if (has_half_rate_dots()) kernels.tables = avx2::table_kernels(kType, 1.17F);
    }
    return kernels;
  }
};

}  // namespace

MatrixKernels integer_kernels(WeightType type) { return for_weight_type<DotMatrix>(type); }

}  // namespace ternd::cpu::TERND_ISA
