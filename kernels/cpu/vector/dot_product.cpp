// Products with quantized weights, for the sets that have a dot product of bytes. One or two tokens
// unpack the weights as they stream past. More share each chunk, unpacked once into L1.
#include "kernels/cpu/vector/dot_tile.h"
#include "kernels/cpu/vector/kernels.h"

namespace ternd::cpu::TERND_ISA {
namespace {

constexpr int kMostPackedTokens = 2;
constexpr int kFewestTileTokens = smaller(kMostPackedTokens + 1, (kDotTileTokens + 1) / 2);
constexpr int kPrefetchDistance = 2048;  // bytes
constexpr int kChunkSteps = kChunkColumns / kStepWeights;

template <typename Shape>
struct UnpackedChunk {
  BlockFactors<Shape> factors[Shape::kChunkBlocks];
  UnpackedCodes<Shape> codes[Shape::kChunkBlocks];
  int blocks;

  // In tiles of even size, which between them prefetch `ahead_bytes`.
  __attribute__((noinline)) void multiply(const ActivationChunk<Shape>* inputs, int tokens,
                                          float* sums, const std::byte* ahead,
                                          int ahead_bytes) const {
    const int tiles = (tokens + kDotTileTokens - 1) / kDotTileTokens;
    const int step_bytes = (ahead_bytes - 1) / (tiles * kChunkSteps) + 1;
    const int short_size = tokens / tiles;
    const int long_tiles = tokens % tiles;
    for (int tile = 0, token = 0; tile < tiles; ++tile, ahead += kChunkSteps * step_bytes) {
      const int size = tile < long_tiles ? short_size + 1 : short_size;
      multiply_tile(inputs + token, size, sums + token * kPanelRows, {ahead, step_bytes});
      token += size;
    }
  }

 private:
  template <int kTokens = kDotTileTokens>
  __attribute__((noinline)) void multiply_tile(const ActivationChunk<Shape>* inputs, int tokens,
                                               float* __restrict sums, WeightsAhead ahead) const {
    if constexpr (kTokens > kFewestTileTokens) {
      if (tokens < kTokens) return multiply_tile<kTokens - 1>(inputs, tokens, sums, ahead);
    }
    TERND_NO_UNROLL
    for (int b = 0; b < (Shape::kChunkBlocks == 1 ? 1 : blocks); ++b) {
      DotTile<Shape, kTokens, UnpackedCodes<Shape>>{factors[b], codes[b], inputs, b}.add_to(sums,
                                                                                            ahead);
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
  static constexpr int kBlockBytes = Block::Layout::kBytes;
  static constexpr int kChunkBytes = Shape::kChunkBlocks * kBlockBytes;

  static int64_t activation_bytes(int columns) {
    return int64_t{sizeof(Chunk)} * ((columns + kChunkColumns - 1) / kChunkColumns);
  }

  static void prepare(const float* input, int columns, int token, int tokens,
                      std::byte* activations) {
    quantize_token(input, columns, Block::kCodeOffset, tokens,
                   reinterpret_cast<Chunk*>(activations) + token);
  }

  static void multiply(const std::byte* panel, int columns, const std::byte* activations,
                       int tokens, float* sums) {
    std::memset(sums, 0, sizeof(float) * kPanelRows * tokens);
    const auto* chunks = reinterpret_cast<const Chunk*>(activations);
    const int blocks = columns / Shape::kWeights;
    if (tokens <= kMostPackedTokens) return multiply_packed(panel, blocks, chunks, tokens, sums);
    UnpackedChunk<Shape> weights;
    for (int first = 0; first < blocks; first += Shape::kChunkBlocks, chunks += tokens) {
      weights.blocks = smaller(Shape::kChunkBlocks, blocks - first);
      TERND_NO_UNROLL
      for (int b = 0; b < weights.blocks; ++b, panel += kBlockBytes) {
        Block{panel}.unpack(weights.factors[b]);
        Block{panel}.unpack(weights.codes[b]);
      }
      weights.multiply(chunks, tokens, sums, panel + kChunkBytes, kChunkBytes);
    }
  }

 private:
  template <int kTokens = kMostPackedTokens>
  __attribute__((noinline)) static void multiply_packed(const std::byte* panel, int blocks,
                                                        const Chunk* chunks, int tokens,
                                                        float* __restrict sums) {
    if constexpr (kTokens > 1) {
      if (tokens < kTokens)
        return multiply_packed<kTokens - 1>(panel, blocks, chunks, tokens, sums);
    }
    static_assert(kBlockBytes % Shape::kSteps == 0);
    WeightsAhead ahead{panel + kPrefetchDistance, kBlockBytes / Shape::kSteps};
    for (int first = 0; first < blocks; first += Shape::kChunkBlocks, chunks += kTokens) {
      const int count = smaller(Shape::kChunkBlocks, blocks - first);
      TERND_NO_UNROLL
      for (int b = 0; b < count; ++b, panel += kBlockBytes) {
        const Block block{panel};
        BlockFactors<Shape> factors;
        block.unpack(factors);
        DotTile<Shape, kTokens, Block>{factors, block, chunks, b}.add_to(sums, ahead);
      }
    }
  }
};

}  // namespace

MatrixKernels integer_kernels(WeightType type) {
  return for_weight_type<QuantizedMatrix<DotProduct>::Of>(type);
}

}  // namespace ternd::cpu::TERND_ISA
