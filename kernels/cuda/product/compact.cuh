#pragma once

#include "kernels/cuda/product/weights.cuh"

// Reading weights in their compact form, which kernels/reference/compact.h describes.
namespace ternd::cuda {

// A row's words in a record, wherever that is. A lane of the dp4a product has them in registers.
struct RecordWords {
  const std::byte* record;
  int row;

  __device__ __forceinline__ uint32_t chunk_word(unsigned index) const {
    return read_as<uint32_t>(record + index / 4 * kChunkBytes + 16 * row + index % 4 * 4);
  }

  // `index` counts from the first of the row's words, as above.
  __device__ __forceinline__ uint32_t loose_word(unsigned index) const {
    return read_as<uint32_t>(record + 4 * (kPanelRows * index + row));
  }
};

// The whole part of each byte's fraction, times a power of 3.
__device__ __forceinline__ uint32_t leading_digits(uint32_t fractions, uint32_t power) {
  if (power == 1) return 0;
  const uint32_t even = fractions & 0x00ff00ff;
  const uint32_t odd = permute_bytes(fractions, 0, 0x4341);
  return permute_bytes(even * power, odd * power, 0x7351);
}

template <typename Words>
__device__ __forceinline__ uint32_t unpack_base_3(const Words& words, unsigned slice, unsigned t) {
  constexpr uint32_t kPowers = 1 | 3 << 8 | 9 << 16 | 27 << 24;
  const uint32_t fractions = slice == 7  ? words.chunk_word(t)
                             : slice < 4 ? words.chunk_word(slice)
                                         : words.loose_word(slice);
  const uint32_t power = slice == 7 ? 81 : kPowers >> 8 * t & 255;
  const uint32_t codes =
      leading_digits(fractions, 3 * power) - 3 * leading_digits(fractions, power);
  return codes << 6 ^ 0x40 * kEachByte;
}

// The codebook's entry that holds a quad, and the bits that the block has for it beyond the index.
struct Entry {
  const std::byte* operands;
  uint32_t high;
};

template <typename Words>
__device__ __forceinline__ Entry find_entry(const CompactForm& form, const std::byte* codebook,
                                            const Words& words, unsigned slice, unsigned t) {
  const unsigned first = slice * (kSliceWeights / form.entry_weights);  // the slice's first entry
  const unsigned own = 4 * t / form.entry_weights;
  uint32_t index = words.chunk_word(first / 4) >> 8 * (first % 4 + own) & 255;
  uint32_t high = 0;
  if (form.high_bits() > 0) {
    const unsigned first_bit = first * form.high_bits();
    high = words.loose_word(form.first_high_word() + first_bit / 32) >>
           (first_bit % 32 + own * form.high_bits());
    index |= (high << 8) & ((1U << form.index_bits) - 256);
  }
  return {codebook + index * form.entry_weights, high >> (form.index_bits - 8)};
}

// Gives a quad from the codebook its signs or its shift.
template <typename Words>
__device__ __forceinline__ uint32_t apply_top_bits(const CompactForm& form, const Words& words,
                                                   unsigned slice, unsigned t, const Entry& entry,
                                                   uint32_t quad) {
  if (form.packing == Packing::kShiftedEntries) {
    return (quad - (entry.high & 1) * (2 * kEachByte)) ^ 0x80 * kEachByte;
  }
  // No magnitude is 0, so the increments carry into no other byte.
  const uint32_t signs = words.chunk_word(form.code_words() + slice / 2) >> (slice % 2 * 4 + t);
  const uint32_t negated = signs & kEachByte;
  return (quad ^ negated * 255) + negated;
}

// Word t of a slice's int8 operands.
template <typename Words>
__device__ __forceinline__ uint32_t unpack_compact(const Layout& layout, const std::byte* codebook,
                                                   const Words& words, int slice, int t) {
  const CompactForm& form = layout.compact;
  if (!form.has_codebook()) return unpack_base_3(words, slice, t);
  const Entry entry = find_entry(form, codebook, words, slice, t);
  return apply_top_bits(form, words, slice, t, entry,
                        read_as<uint32_t>(entry.operands + 4U * t % form.entry_weights));
}

// Words t and t + 1, for an even t. They share one load if they share an entry.
template <typename Words>
__device__ __forceinline__ uint2 unpack_compact_pair(const Layout& layout,
                                                     const std::byte* codebook, const Words& words,
                                                     int slice, int t) {
  const CompactForm& form = layout.compact;
  if (form.entry_weights != 8) {
    return make_uint2(unpack_compact(layout, codebook, words, slice, t),
                      unpack_compact(layout, codebook, words, slice, t + 1));
  }
  const Entry entry = find_entry(form, codebook, words, slice, t);
  const uint2 quads = read_as<uint2>(entry.operands);
  return make_uint2(apply_top_bits(form, words, slice, t, entry, quads.x),
                    apply_top_bits(form, words, slice, t + 1, entry, quads.y));
}

}  // namespace ternd::cuda
