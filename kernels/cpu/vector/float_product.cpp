#include "kernels/cpu/for_weight_type.h"
#include "kernels/cpu/panel_layout.h"
#include "kernels/cpu/vector/float_tile.h"
#include "kernels/cpu/vector/kernels.h"

namespace ternd::cpu::TERND_ISA {
namespace {

// Products with F32, F16 and BF16 weights. Activations are [chunk][token][kChunkColumns] floats.
template <WeightType kType>
struct FloatProduct {
  static constexpr int kChunkColumns = 256;  // of a panel stay in L1 while every token passes
  static constexpr int kColumnBytes = kPanelRows * weight_format(kType).block_bytes;
  static constexpr int kPrefetchBytes = 2048;

  struct Weights {
    const std::byte* columns;

    TERND_INLINE Floats read(int /*strip*/, ptrdiff_t k, int part) const {
      const std::byte* bytes = columns + k * kColumnBytes + part * kColumnBytes / kParts;
      if (part == 0) __builtin_prefetch(bytes + kPrefetchBytes);
      if constexpr (kType == WeightType::kF32) return Floats(load_vector(bytes));
      if constexpr (kType == WeightType::kF16) return load_halves(bytes);
      return Floats(load_uint16s(bytes) << 16);
    }
  };

  static int64_t activation_bytes(int columns) {
    return int64_t{sizeof(float)} * kChunkColumns * ((columns + kChunkColumns - 1) / kChunkColumns);
  }

  static void prepare(const float* input, int columns, int token, int tokens,
                      std::byte* activations) {
    float* chunk = reinterpret_cast<float*>(activations) + token * kChunkColumns;
    for (int k = 0; k < columns; k += kChunkColumns, chunk += tokens * kChunkColumns) {
      std::memcpy(chunk, input + k, sizeof(float) * smaller(kChunkColumns, columns - k));
    }
  }

  static void multiply(const std::byte* panel, int columns, const std::byte* activations,
                       int tokens, float* sums) {
    std::memset(sums, 0, sizeof(float) * kPanelRows * tokens);
    const auto* inputs = reinterpret_cast<const float*>(activations);
    for (int k = 0; k < columns; k += kChunkColumns) {
      const Weights weights{panel + ptrdiff_t{k} * kColumnBytes};
      const int depth = smaller(kChunkColumns, columns - k);
      for (int token = 0; token < tokens;) {
        const int tile = next_tile(tokens - token);
        multiply_strips({inputs, kChunkColumns, sums + token * kPanelRows, kPanelRows, depth}, tile,
                        weights, 1);
        inputs += tile * kChunkColumns;
        token += tile;
      }
    }
  }
};

template <WeightType kType>
struct FloatMatrix {
  static MatrixKernels table() {
    if constexpr (!weight_format(kType).is_quantized()) {
      return interleaved_kernels<FloatProduct<kType>>(kType);
    }
    return {};
  }
};

}  // namespace

MatrixKernels float_kernels(WeightType type) { return for_weight_type<FloatMatrix>(type); }

}  // namespace ternd::cpu::TERND_ISA
