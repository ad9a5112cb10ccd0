#pragma once

#include <type_traits>
#include <utility>

#include "kernels/cuda/product/compact.cuh"

// The dp4a loop. Half a warp has a panel's 16 rows, and each lane whole blocks of its row, so no
// sum crosses lanes.
namespace ternd::cuda {

// Unsigned arithmetic makes these cheaper to compute again than to keep in registers.
__device__ __forceinline__ int half_warp_index() {
  return static_cast<int>(threadIdx.x / kPanelRows);
}
__device__ __forceinline__ int panel_row() { return static_cast<int>(threadIdx.x % kPanelRows); }

// A panel of weights, with the offsets in shared memory of its input and of its dot products.
struct alignas(16) Source {
  const std::byte* weights;
  int activations;
  int dots;  // [row][block]
};

// A half-warp's way through the turns of the sources, which the block's half-warps take in
// rotation.
struct Walk {
  const Source* sources;
  int source_count;
  int turns;  // in a source
  int source_step;
  int turn_step;
  int dot_stride;  // floats from row to row
  int codebook;    // its offset in shared memory
  int source;      // negative at first, a step before the half-warp's first turn
  int turn;

  __device__ __forceinline__ void advance() {
    source += source_step;
    turn += turn_step;
    if (turn < turns) return;
    turn -= turns;
    ++source;
  }
};

// One row's block, in registers.
template <int kIndex>
class RowBlock {
 public:
  __device__ __forceinline__ void load(const std::byte* record, int row) {
    constexpr Layout layout = kLayout<kIndex>;
    first_chunk_ = &read_as<uint4>(record) + row;
#pragma unroll
    for (int i = 0; i < kHeldChunks; ++i) chunks_[i] = load_chunk(i);
    if (layout.has_high_word())
      high_word_ = read_item<uint32_t, true>(record, layout.high_offset(), row);
    factors_.read<true>(layout, record, row);
  }

  __device__ __forceinline__ float dot(const Codec& codec, const std::byte* /*codebook*/,
                                       const std::byte* activations) const {
    constexpr Layout layout = kLayout<kIndex>;
    int32_t products = 0;
    int32_t sum = 0;
    int32_t min_sum = 0;
#pragma unroll
    for (int slice = 0; slice < layout.slices(); ++slice) {
      const uint4 low = chunk(low_chunk(layout, slice));
      const uint4 high = high_words(slice);
      const uint4 values = read_as<uint4>(activations + slice * kSliceWeights);
      const auto add = [&](uint32_t low_word, uint32_t high_word, uint32_t four_values) {
        products = dp4a(unpack(layout, codec, low_word, high_word, slice), four_values, products);
        if (!layout.has_min) return;
        min_sum = dp4a(factors_.sub_min(layout, slice) * kEachByte, four_values, min_sum);
      };
      add(low.x, high.x, values.x);
      add(low.y, high.y, values.y);
      add(low.z, high.z, values.z);
      add(low.w, high.w, values.w);
      if ((slice + 1) * kSliceWeights % layout.sub_block_weights == 0) {
        sum += factors_.sub_scale(layout, slice) * products;
        products = 0;
      }
    }
    return factors_.dot(layout, codec, sum, min_sum);
  }

 private:
  static constexpr int kChunks = kLayout<kIndex>.chunks();

  // Registers hold no more chunks. Any others are for the last slices, and are loaded on the way
  // there.
  static constexpr int kHeldChunks = kChunks < 10 ? kChunks : 10;

  __device__ __forceinline__ uint4 load_chunk(int index) const {
    return load_streaming(first_chunk_ + index * kPanelRows);
  }

  __device__ __forceinline__ uint4 chunk(int index) const {
    return index < kHeldChunks ? chunks_[index] : load_chunk(index);
  }

  __device__ __forceinline__ uint4 high_words(int slice) const {
    constexpr Layout layout = kLayout<kIndex>;
    if constexpr (layout.high_chunks() > 0) {
      return chunk(layout.low_chunks() + high_chunk(layout, slice));
    } else {
      return make_uint4(high_word_, high_word_ >> 2, high_word_ >> 4, high_word_ >> 6);
    }
  }

  const uint4* first_chunk_ = nullptr;
  uint4 chunks_[kHeldChunks] = {};
  uint32_t high_word_ = 0;
  Factors factors_;
};

// The same for a compact layout.
template <int kIndex>
class CompactRowBlock {
 public:
  __device__ __forceinline__ void load(const std::byte* record, int row) {
    constexpr Layout layout = kLayout<kIndex>;
#pragma unroll
    for (int i = 0; i < layout.chunks(); ++i) {
      const uint4 chunk = load_streaming(&read_as<uint4>(record) + i * kPanelRows + row);
      words_[4 * i] = chunk.x;
      words_[4 * i + 1] = chunk.y;
      words_[4 * i + 2] = chunk.z;
      words_[4 * i + 3] = chunk.w;
    }
#pragma unroll
    for (int i = 4 * layout.chunks() + layout.sub_words(); i < layout.compact.words(); ++i) {
      words_[i] = read_item<uint32_t, true>(record, 4 * kPanelRows * i, row);
    }
    factors_.read<true>(layout, record, row);
  }

  __device__ __forceinline__ uint32_t chunk_word(unsigned index) const { return words_[index]; }
  __device__ __forceinline__ uint32_t loose_word(unsigned index) const { return words_[index]; }

  __device__ __forceinline__ float dot(const Codec& codec, const std::byte* codebook,
                                       const std::byte* activations) const {
    constexpr Layout layout = kLayout<kIndex>;
    int32_t products = 0;
    int32_t sum = 0;
#pragma unroll
    for (int slice = 0; slice < layout.slices(); ++slice) {
      const uint4 values = read_as<uint4>(activations + slice * kSliceWeights);
      const uint2 low = unpack_compact_pair(layout, codebook, *this, slice, 0);
      const uint2 high = unpack_compact_pair(layout, codebook, *this, slice, 2);
      products = dp4a(low.y, values.y, dp4a(low.x, values.x, products));
      products = dp4a(high.y, values.w, dp4a(high.x, values.z, products));
      if ((slice + 1) * kSliceWeights % layout.sub_block_weights == 0) {
        sum += factors_.sub_scale(layout, slice) * products;
        products = 0;
      }
    }
    return factors_.dot(layout, codec, sum, 0);
  }

 private:
  uint32_t words_[kLayout<kIndex>.compact.words()] = {};  // but for the sub-scales
  Factors factors_;
};

template <int kIndex>
__device__ __forceinline__ void compute_dots(const Codec& codec, Walk walk) {
  constexpr Layout layout = kLayout<kIndex>;
  constexpr int kBlocks = layout.turn_blocks();
  struct alignas(kBlocks * sizeof(float)) Dots {
    float values[kBlocks];
  };
  const int row = panel_row();
  std::conditional_t<layout.compact.exists(), CompactRowBlock<kIndex>, RowBlock<kIndex>>
      blocks[kBlocks];
  // A pass uses what the pass before it loaded. Within one pass, the compiler would move each load
  // down to its first use, and they would wait for memory one after another.
#pragma unroll 1
  while (true) {
    if (walk.source >= 0) {
      const Source& source = walk.sources[walk.source];
      const std::byte* activations =
          dynamic_shared() + source.activations + walk.turn * (kBlocks * layout.block_weights);
      Dots dots;
#pragma unroll
      for (int i = 0; i < kBlocks; ++i) {
        dots.values[i] = blocks[i].dot(codec, dynamic_shared() + walk.codebook,
                                       activations + i * layout.block_weights);
      }
      pointer_to<Dots>(dynamic_shared() + source.dots + row * walk.dot_stride * 4)[walk.turn] =
          dots;
    }
    walk.advance();
    if (walk.source >= walk.source_count) return;
    const std::byte* records =
        walk.sources[walk.source].weights + walk.turn * (kBlocks * layout.record_bytes());
#pragma unroll
    for (int i = 0; i < kBlocks; ++i) blocks[i].load(records + i * layout.record_bytes(), row);
  }
}

template <int... kIndices>
__device__ __forceinline__ void compute_dots(const Codec& codec, const Walk& walk,
                                             std::integer_sequence<int, kIndices...> /*all*/) {
  (void)((codec.layout_index == kIndices && (compute_dots<kIndices>(codec, walk), true)) || ...);
}

// Every layout is in one kernel, so that products of different types share a launch.
__device__ __forceinline__ void compute_dots(const Codec& codec, const Walk& walk) {
  compute_dots(codec, walk, std::make_integer_sequence<int, kLayoutCount>());
}

}  // namespace ternd::cuda
