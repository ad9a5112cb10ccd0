#pragma once

#include "kernels/cuda/product/batch_product.h"
#include "kernels/cuda/product/compact.cuh"
#include "kernels/sycl/team.h"

// A team's packed dot products. Each lane has one row of a panel, so no sum crosses lanes. Each
// lane also loads a share of the activations, which the others read from its registers: one
// token's, or if there is only one token, one slice of it.
namespace ternd::sycl {

static_assert(kTeamLanes == kPanelRows);

// The prepared activations of the lane's token. Spare lanes repeat the last token.
class TokenInput {
 public:
  __device__ TokenInput(const BatchProducts& p, int first_slot, int tokens)
      : first_(p.activations + (first_slot + min(team_lane(), tokens - 1)) * kPieceBytes),
        piece_stride_(p.slots.count * kPieceBytes) {}

  __device__ uint4 slice(unsigned column) const {
    return __ldg(&read_as<uint4>(piece(column) + column % kPieceColumns));
  }

  __device__ float scale(unsigned column) const {
    return read_item<float, true>(piece(column), kPieceColumns,
                                  column % kPieceColumns / kScaleColumns);
  }

 private:
  __device__ const std::byte* piece(unsigned column) const {
    return first_ + column / kPieceColumns * piece_stride_;
  }

  const std::byte* first_;
  unsigned piece_stride_;
};

// One panel of the layout kLayout<kIndex>, against kTokens tokens.
template <int kIndex, int kTokens>
class PanelDots {
 public:
  __device__ PanelDots(const BatchProducts& p, const TilePart& part, int panel, bool is_up)
      : codec_(part.task.codec),
        codebook_(part.task.codebook()),
        blocks_(p.columns / kLayout<kIndex>.block_weights) {
    const int64_t panel_bytes = int64_t{blocks_} * kLayout<kIndex>.record_bytes();
    records_ = part.task.of_expert(part.expert, panel_bytes * part.task.output.panels(), is_up) +
               panel * panel_bytes;
  }

  __device__ int blocks() const { return blocks_; }

  // Calls use(token, dot) with the block's dot products, before the activations' scales.
  template <typename Use>
  __device__ void compute(int block, const TokenInput& input, const Use& use) const {
    constexpr Layout layout = kLayout<kIndex>;
    const std::byte* record = records_ + block * layout.record_bytes();
    const int column = block * layout.block_weights;
    Factors factors;
    factors.read<true>(layout, record, team_lane());

    uint4 values[kStep];
    int32_t total = 0;  // of the activations in the lane's step
    if constexpr (kTokens == 1) {
      values[0] = values[kStep - 1] =
          input.slice(column + team_lane() % layout.slices() * kSliceWeights);
      if (layout.has_min) total = warp_sum<kStep>(add_bytes(values[0], 0));
    }
    int32_t sums[kTokens] = {};
    int32_t min_sums[kTokens] = {};
#pragma unroll kUnrolled
    for (int first = 0; first < layout.slices(); first += kStep) {
      uint4 operands[kStep];
      if constexpr (kTokens > 1) total = 0;
#pragma unroll
      for (int s = 0; s < kStep; ++s) {
        operands[s] = read_slice(record, first + s);
        if constexpr (kTokens > 1) {
          values[s] = input.slice(column + (first + s) * kSliceWeights);
          if (layout.has_min) total = add_bytes(values[s], total);
        }
      }
      const int sub_scale = factors.sub_scale(layout, first);
      const int sub_min = layout.has_min ? factors.sub_min(layout, first) : 0;
#pragma unroll
      for (int token = 0; token < kTokens; ++token) {
        int32_t products = 0;
#pragma unroll
        for (int s = 0; s < kStep; ++s) {
          products = add_slice(operands[s], values[s], lane_with(first + s, token), products);
        }
        sums[token] += sub_scale * products;
        if (layout.has_min) {
          min_sums[token] += sub_min * from_lane(total, lane_with(first, token));
        }
      }
    }
#pragma unroll
    for (int token = 0; token < kTokens; ++token) {
      use(token, factors.dot(layout, codec_, sums[token], min_sums[token]));
    }
  }

 private:
  // Registers hold neither a whole block that has sub-scales, nor two slices from a codebook.
  static constexpr int kUnrolled =
      kTokens == 1 && kLayout<kIndex>.sub_scale_bits == 0 ? kLayout<kIndex>.slices() : 1;
  // The slices of a step share their sub-scale.
  static constexpr int kStep =
      kLayout<kIndex>.sub_block_weights > kSliceWeights && !kLayout<kIndex>.compact.has_codebook()
          ? 2
          : 1;

  // The lanes hold the slices of a single token, or else one token each.
  __device__ static int lane_with(int slice, int token) { return kTokens == 1 ? slice : token; }

  __device__ static int32_t add_bytes(const uint4& values, int32_t sum) {
    sum = dp4a(kEachByte, values.y, dp4a(kEachByte, values.x, sum));
    return dp4a(kEachByte, values.w, dp4a(kEachByte, values.z, sum));
  }

  // The values are those of that lane.
  __device__ static int32_t add_slice(const uint4& operands, const uint4& values, int lane,
                                      int32_t sum) {
    sum = dp4a(operands.x, from_lane(values.x, lane), sum);
    sum = dp4a(operands.y, from_lane(values.y, lane), sum);
    sum = dp4a(operands.z, from_lane(values.z, lane), sum);
    return dp4a(operands.w, from_lane(values.w, lane), sum);
  }

  // The int8 operands of the lane's row.
  __device__ uint4 read_slice(const std::byte* record, int slice) const {
    constexpr Layout layout = kLayout<kIndex>;
    const int row = team_lane();
    if constexpr (layout.compact.exists()) {
      const uint2 low = unpack_compact_pair(layout, codebook_, RecordWords{record, row}, slice, 0);
      const uint2 high = unpack_compact_pair(layout, codebook_, RecordWords{record, row}, slice, 2);
      return {low.x, low.y, high.x, high.y};
    } else {
      const uint4 low = read_item<uint4, true>(record, low_chunk(layout, slice) * kChunkBytes, row);
      uint4 high{};
      if constexpr (layout.has_high_word()) {
        const auto word = read_item<uint32_t, true>(record, layout.high_offset(), row);
        high = {word, word >> 2, word >> 4, word >> 6};
      } else if constexpr (layout.high_bits() > 0) {
        const int offset = layout.high_offset() + high_chunk(layout, slice) * kChunkBytes;
        high = read_item<uint4, true>(record, offset, row);
      }
      return {unpack(layout, codec_, low.x, high.x, slice),
              unpack(layout, codec_, low.y, high.y, slice),
              unpack(layout, codec_, low.z, high.z, slice),
              unpack(layout, codec_, low.w, high.w, slice)};
    }
  }

  Codec codec_;
  const std::byte* codebook_;
  int blocks_;
  const std::byte* records_;
};

}  // namespace ternd::sycl
