#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "kernels/backend.h"
#include "kernels/types.h"
#include "kernels/weight_format.h"

// How weights lie on the device.
//
// A floating-point matrix is row after row, each padded with zeros to a whole quad. A quantized one
// is panel after panel, and a panel is one record for each block of its 16 rows:
//
//   [chunk][row][16 bytes]  the codes' low bits
//   [chunk][row][16 bytes]  their high bits, if the width of a code is not a power of two
//   [word][row][4 bytes]    a string of the sub-scales, then the sub-mins
//   [row] f16 scale, and [row] f16 min
//
// A slice is 16 neighbouring weights. Byte k of a chunk has a field for weight k of each of its
// slices, so a shift and a mask turn a word into four int8 operands. For dp4a a lane reads all four
// words of a row; for mma, word lane % 4 of a row is just what the lane's fragment needs.
//
// A type that has a CompactForm is always held in it. Its record has a row's first words, four to a
// chunk, and then the others:
//
//   [chunk][row][16 bytes]  the codes and signs, as far as they fill chunks
//   [word][row][4 bytes]    the other words
//   [row] f16 scale
namespace ternd::gpu {

inline constexpr int kPanelRows = 16;
inline constexpr int kSliceWeights = 16;
inline constexpr int kChunkBytes = kPanelRows * 16;
inline constexpr int kQuadWeights = 4;
inline constexpr int kLongestBlock = 256;
inline constexpr uint32_t kEachByte = 0x01010101;

// What is compiled into a kernel. Formats with equal layouts share their code.
struct Layout {
  int block_weights = 0;
  int code_bits = 0;
  int sub_block_weights = 0;
  int sub_scale_bits = 0;
  bool has_min = false;
  bool looks_up = false;  // a code is the index of its operand
  CompactForm compact;

  bool operator==(const Layout&) const = default;

  // These five do not apply to a compact layout.
  constexpr int low_bits() const { return code_bits == 3 ? 2 : code_bits / 4 == 1 ? 4 : code_bits; }
  constexpr int high_bits() const { return code_bits - low_bits(); }
  constexpr int low_chunks() const { return block_weights * low_bits() / 128; }
  constexpr int high_chunks() const { return block_weights * high_bits() / 128; }

  // High bits too few for a chunk are [row][4 bytes], with word t of slice s in field 2t + s.
  constexpr bool has_high_word() const { return high_bits() > 0 && high_chunks() == 0; }

  constexpr int slices() const { return block_weights / kSliceWeights; }
  constexpr int sub_blocks() const { return block_weights / sub_block_weights; }
  constexpr int sub_words() const { return (has_min ? 2 : 1) * sub_blocks() * sub_scale_bits / 32; }

  constexpr int chunks() const {
    return compact.exists() ? compact.first_sub_scale_word() / 4 : low_chunks() + high_chunks();
  }

  // A row's words from `sub_offset` on.
  constexpr int loose_words() const {
    return compact.exists() ? compact.words() - 4 * chunks() : sub_words();
  }

  // Of a row's word in a compact layout.
  constexpr int word_offset(int index, int row) const {
    if (index < 4 * chunks()) return index / 4 * kChunkBytes + 16 * row + index % 4 * 4;
    return 4 * (kPanelRows * index + row);
  }

  constexpr int high_offset() const { return low_chunks() * kChunkBytes; }
  constexpr int sub_offset() const {
    return compact.exists() ? chunks() * kChunkBytes : kPanelRows * block_weights * code_bits / 8;
  }
  constexpr int scale_offset() const { return sub_offset() + kPanelRows * 4 * loose_words(); }
  constexpr int min_offset() const { return scale_offset() + kPanelRows * 2; }
  constexpr int record_bytes() const { return min_offset() + (has_min ? kPanelRows * 2 : 0); }

  // A code is stored XOR its offset. At the top of a byte, that is a signed multiple of the weight,
  // so no sum of activations has to take the offset out.
  constexpr int operand_shift() const { return has_min || looks_up ? 0 : 8 - code_bits; }
  constexpr int operand_factor() const {
    if (has_min || looks_up) return 1;
    return code_bits == 1 ? 64 : code_bits == 2 ? -64 : 1 << operand_shift();
  }

  // Of `codebook_operands`.
  constexpr int codebook_bytes() const { return compact.entry_weights << compact.index_bits; }

  // The blocks that a lane of the dp4a product reads at once: about 64 bytes.
  constexpr int turn_blocks() const {
    const int blocks = low_chunks() < 4 ? 4 / low_chunks() : 1;
    return blocks * block_weights > kLongestBlock ? kLongestBlock / block_weights : blocks;
  }
};

constexpr Layout layout_of(const WeightFormat& format) {
  const bool has_codebook = format.compact.has_codebook();
  return {.block_weights = format.block_weights,
          .code_bits = format.code_bits,
          .sub_block_weights = format.sub_block_weights,
          .sub_scale_bits = has_codebook ? 4 : format.sub_scale_bits,
          .has_min = format.has_min,
          .looks_up =
              has_codebook || (format.code_bits == 4 && !format.has_min && format.code_offset != 8),
          .compact = format.compact};
}

struct LayoutList {
  Layout layouts[std::size(kWeightFormats)];
  int count = 0;

  constexpr int find(const Layout& layout) const {
    int index = 0;
    while (index < count && layouts[index] != layout) ++index;
    return index;
  }
};

inline constexpr LayoutList kLayoutList = [] {
  LayoutList list;
  for (const WeightFormat& format : kWeightFormats) {
    const Layout layout = layout_of(format);
    if (format.is_quantized() && list.find(layout) == list.count)
      list.layouts[list.count++] = layout;
  }
  return list;
}();

inline constexpr int kLayoutCount = kLayoutList.count;

template <int kIndex>
inline constexpr Layout kLayout = kLayoutList.layouts[kIndex];

// A weight type, as a kernel is told of it.
struct Codec {
  WeightType type = WeightType::kF32;
  int layout_index = -1;  // if it is quantized
  Layout layout;
  float unit = 0;                    // times a block's scale, the value of an operand of 1
  std::array<uint32_t, 4> levels{};  // the 16 operands, if they are looked up

  bool operator==(const Codec& other) const { return type == other.type; }

  constexpr bool is_quantized() const { return layout_index >= 0; }

  constexpr int64_t panel_bytes(int columns) const {
    if (is_quantized()) return int64_t{columns / layout.block_weights} * layout.record_bytes();
    return int64_t{kPanelRows} * round_up(columns, kQuadWeights) *
           (type == WeightType::kF32 ? 4 : 2);
  }
};

const Codec& codec_of(WeightType type);

// The operands of each entry of a type's codebook, four to a word, for codes whose top bit is
// clear. Those of shifted entries are raised by 128. It is empty if there is no codebook.
std::vector<uint32_t> codebook_operands(WeightType type);

int64_t matrix_bytes(WeightType type, int rows, int columns);

// Turns rows as Backend::upload_rows takes them into whole panels.
std::vector<std::byte> pack_panels(const Matrix& to, int first_row,
                                   std::span<const std::byte> rows);

// A bit for each sign, which is set for -1. They are padded to a multiple of kLongestBlock.
std::vector<std::byte> pack_signs(std::span<const float> signs);

}  // namespace ternd::gpu
