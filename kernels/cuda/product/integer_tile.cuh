#pragma once

#include "kernels/cuda/product/activations.cuh"
#include "kernels/cuda/product/compact.cuh"
#include "kernels/cuda/product/stage_ring.cuh"

namespace ternd::cuda {

// Without sub-scales and mins, a block needs one integer for each result.
constexpr bool is_plain(const Layout& layout) {
  return !layout.has_min && layout.sub_scale_bits == 0;
}

// Where the first token has the scale of a column, in the pieces of a tile of so many tokens.
constexpr int scale_offset(int tokens, int column) {
  return column / kPieceColumns * (tokens * kPieceBytes) + kPieceColumns +
         column % kPieceColumns / kScaleColumns * 4;
}

// A warp's sums for kPanels panels and kTokens tokens, as mma fragments of 16 rows by 8 tokens.
template <int kIndex, int kPanels, int kTokens>
class IntegerTile {
 public:
  // The task gives only the type and its codebook. `records` and `pieces` are in shared memory.
  // `records` has the block's record of each panel, `panel_stride` apart, and the block starts at
  // `column` of `pieces`. Calls visit(panel, fragment, dots) with this lane's four dot products,
  // before the activations' scales.
  template <typename Visit>
  __device__ __forceinline__ static void visit_dots(const ProductTask& task,
                                                    const std::byte* records, int panel_stride,
                                                    const std::byte* pieces, int column,
                                                    const Visit& visit) {
    constexpr Layout layout = kLayout<kIndex>;
    const std::byte* piece = pieces + column / kPieceColumns * (kTokens * kPieceBytes);
    const int lane = lane_index();
    const std::byte* token_row = piece + column % kPieceColumns +
                                 (lane % 8 + lane / 16 * 8) % kTokens * kPieceBytes +
                                 lane / 8 % 2 * 16;
    Panel panels[kPanels];
#pragma unroll
    for (int i = 0; i < kPanels; ++i) panels[i].start(records + i * panel_stride);
    // If a long block were unrolled whole, the compiler would start more work than a wide tile has
    // registers for.
    [[maybe_unused]] constexpr int kUnrolled = kTokens > 16 ? 1 : 2;
#pragma unroll kUnrolled
    for (int first = 0; first < layout.slices(); first += kPartSlices) {
      const int at = first * kSliceWeights;
      add_part(task, records, panel_stride,
               token_row + at / kPieceColumns * (kTokens * kPieceBytes) + at % kPieceColumns, first,
               panels);
    }
#pragma unroll
    for (int n = 0; n < kFragments; ++n) {
#pragma unroll
      for (int i = 0; i < kPanels; ++i) {
        const Panel& panel = panels[i];
        visit(i, n,
              {panel.dot(task.codec, n, 0), panel.dot(task.codec, n, 1),
               panel.dot(task.codec, n, 2), panel.dot(task.codec, n, 3)});
      }
    }
  }

  // Adds a block to the sums. The arguments are those of `visit_dots`.
  __device__ __forceinline__ void add_block(const ProductTask& task, const std::byte* records,
                                            int panel_stride, const std::byte* pieces, int column) {
    const std::byte* scales =
        pieces + scale_offset(kTokens, column) + lane_index() % 4 * 2 * kPieceBytes;
    visit_dots(task, records, panel_stride, pieces, column,
               [&](int panel, int n, const float(&dots)[4]) {
#pragma unroll
                 for (int r = 0; r < 4; ++r) {
                   const float scale = read_as<float>(scales + (8 * n + r % 2) * kPieceBytes);
                   sums_[panel][n][r] = fmaf(dots[r], scale, sums_[panel][n][r]);
                 }
               });
  }

  // Stores the sums as [token][row], with `stride` floats to a token.
  __device__ __forceinline__ void store(float* to, int stride) const {
    to += lane_index() % 4 * 2 * stride + lane_index() / 4;
#pragma unroll
    for (int i = 0; i < kPanels; ++i) {
#pragma unroll
      for (int n = 0; n < kFragments; ++n) {
#pragma unroll
        for (int r = 0; r < 4; ++r) {
          to[(8 * n + r % 2) * stride + i * kPanelRows + r / 2 * 8] = sums_[i][n][r];
        }
      }
    }
  }

 private:
  static constexpr int kFragments = kTokens / 8;
  static constexpr int kPartSlices = kLayout<kIndex>.sub_scale_bits > 0 ? 4 : 8;

  // One block of a panel, of which a lane has two rows.
  struct Panel {
    Factors factors[2];
    uint32_t low[2] = {};
    uint32_t high[2] = {};
    uint32_t operands[4];  // of two slices, like the next two
    uint32_t mins[4];
    int sub_scales[4];
    int32_t sums[kFragments][4];
    int32_t min_sums[kFragments][4] = {};

    __device__ __forceinline__ void start(const std::byte* record) {
      constexpr Layout layout = kLayout<kIndex>;
      factors[0].read(layout, record, lane_index() / 4);
      factors[1].read(layout, record, lane_index() / 4 + 8);
#pragma unroll
      for (int i = 0; i < 4 * kFragments; ++i) {
        sums[i / 4][i % 4] = is_plain(layout) ? kIntegerBiasBits : 0;
      }
    }

    // `first` counts from the part, which starts at `part_slice` of the block.
    __device__ __forceinline__ void unpack_slices(const ProductTask& task, const std::byte* record,
                                                  int part_slice, int first) {
      constexpr Layout layout = kLayout<kIndex>;
#pragma unroll
      for (int r = 0; r < 4; ++r) {
        const int slice = first + r / 2;
        const int row = lane_index() / 4 + r % 2 * 8;
        const int t = lane_index() % 4;
        if constexpr (layout.compact.exists()) {
          operands[r] = unpack_compact(layout, task.weights - layout.codebook_bytes(),
                                       RecordWords{record, row}, part_slice + slice, t);
        } else {
          if (slice * layout.low_bits() % 8 == 0) {
            low[r % 2] = read_low(layout, record, row, part_slice + slice, t);
          }
          if (slice * layout.high_bits() % 8 == 0) {
            // Single high bits fill a chunk with two parts.
            high[r % 2] = read_high(layout, record, row, part_slice + slice, t) >>
                          part_slice * layout.high_bits() % 8;
          }
          operands[r] = unpack(layout, task.codec, low[r % 2], high[r % 2], slice);
        }
        sub_scales[r] = factors[r % 2].sub_scale(layout, slice);
        mins[r] = layout.has_min ? factors[r % 2].sub_min(layout, slice) * kEachByte : 0;
      }
    }

    __device__ __forceinline__ void multiply(int n, uint32_t b0, uint32_t b1) {
      constexpr Layout layout = kLayout<kIndex>;
      if constexpr (layout.has_min) mma_bytes(min_sums[n], mins, b0, b1);
      if constexpr (layout.sub_scale_bits == 0) {
        mma_bytes(sums[n], operands, b0, b1);
      } else if constexpr (layout.sub_block_weights == 2 * kSliceWeights) {
        int32_t products[4] = {};
        mma_bytes(products, operands, b0, b1);
        add_scaled(n, products, 0);
      } else {
        int32_t first[4] = {};
        int32_t second[4] = {};
        mma_bytes(first, operands[0], operands[1], b0);
        mma_bytes(second, operands[2], operands[3], b1);
        add_scaled(n, first, 0);
        add_scaled(n, second, 1);
      }
    }

    __device__ __forceinline__ void add_scaled(int n, const int32_t (&products)[4], int slice) {
#pragma unroll
      for (int r = 0; r < 4; ++r) sums[n][r] += sub_scales[2 * slice + r / 2] * products[r];
    }

    // A plain sum started at the bias, so its bits are already a float. The bias times an f16 is
    // exact, and so one fmaf rounds as a conversion and a product would.
    __device__ __forceinline__ float dot(const Codec& codec, int n, int r) const {
      constexpr Layout layout = kLayout<kIndex>;
      static_assert(kLongestBlock * 128 * 127 < 1 << 22);
      const Factors& row = factors[r / 2];
      if (!is_plain(layout)) return row.dot(layout, codec, sums[n][r], min_sums[n][r]);
      const float scale = row.scale(codec);
      return fmaf(scale, __int_as_float(sums[n][r]), scale * -kIntegerBias);
    }
  };

  // The part of a block from slice `first` on, with this lane's row of its activations.
  __device__ __forceinline__ static void add_part(const ProductTask& task, const std::byte* records,
                                                  int panel_stride, const std::byte* token_row,
                                                  int first, Panel (&panels)[kPanels]) {
    constexpr Layout layout = kLayout<kIndex>;
    constexpr int kSlices = layout.slices() < kPartSlices ? layout.slices() : kPartSlices;
#pragma unroll
    for (int slice = 0; slice < kSlices; slice += 2) {
#pragma unroll
      for (int i = 0; i < kPanels; ++i) {
        panels[i].unpack_slices(task, records + i * panel_stride, first, slice);
      }
#pragma unroll
      for (int n = 0; n < kFragments; n += 2) {
        uint32_t b[kFragments == 1 ? 2 : 4];
        load_matrices(b, token_row + 8 * n * kPieceBytes + slice * kSliceWeights);
#pragma unroll
        for (Panel& panel : panels) {
          panel.multiply(n, b[0], b[1]);
          if constexpr (kFragments > 1) panel.multiply(n + 1, b[2], b[3]);
        }
      }
    }
#pragma unroll
    for (int i = 0; i < 2 * kPanels; ++i) panels[i / 2].factors[i % 2].skip(layout, kPartSlices);
  }

  float sums_[kPanels][kFragments][4] = {};
};

}  // namespace ternd::cuda
