#include "kernels/cpu/panel_layout.h"

#include <cstdint>
#include <cstring>

#include "kernels/cpu/for_weight_type.h"
#include "kernels/reference/blocks.h"
#include "kernels/reference/compact.h"

namespace ternd::cpu {
namespace {

constexpr uint32_t in_each_byte(int bits) { return 0x01010101U * ((1U << bits) - 1); }

uint32_t load_quad(const void* bytes) {
  uint32_t quad = 0;
  std::memcpy(&quad, bytes, sizeof quad);
  return quad;
}

// In both directions, `lane` points at one row's four bytes of the first line.
template <int kBits, int kQuads, int kPlaneBits = 8>
void pack_planes(const uint8_t* values, std::byte* lane) {
  if constexpr ((kBits & kPlaneBits) != 0) {
    constexpr int kQuadsPerLine = 8 / kPlaneBits;
    for (int first = 0; first < kQuads; first += kQuadsPerLine) {
      const PlaneField field = plane_field(kBits, kQuads, kPlaneBits, first);
      uint32_t packed = 0;
      for (int i = 0; i < kQuadsPerLine; ++i) {
        const uint32_t quad = load_quad(values + 4 * (first + i));
        packed |= (quad >> field.shift & in_each_byte(kPlaneBits)) << (i * kPlaneBits);
      }
      std::memcpy(lane + field.line_offset, &packed, sizeof packed);
    }
  }
  if constexpr (kPlaneBits > 1) pack_planes<kBits, kQuads, kPlaneBits / 2>(values, lane);
}

template <int kBits, int kQuads>
void unpack_planes(const std::byte* lane, uint8_t* values) {
  for (int quad = 0; quad < kQuads; ++quad) {
    uint32_t unpacked = 0;
    for (const int plane_bits : {8, 4, 2, 1}) {
      if ((kBits & plane_bits) == 0) continue;
      const PlaneField field = plane_field(kBits, kQuads, plane_bits, quad);
      const uint32_t packed = load_quad(lane + field.line_offset);
      unpacked |= (packed >> field.position & in_each_byte(plane_bits)) << field.shift;
    }
    std::memcpy(values + 4 * quad, &unpacked, sizeof unpacked);
  }
}

// Transposes the 4 by 4 fields of two bits in a word: first each 2 by 2 square, then the squares.
uint32_t transpose_fields(uint32_t word) {
  const uint32_t across_fields = (word ^ word >> 6) & 0x00cc00cc;
  word ^= across_fields ^ across_fields << 6;
  const uint32_t across_squares = (word ^ word >> 12) & 0x0000f0f0;
  return word ^ across_squares ^ across_squares << 12;
}

// Packing reads 16 rows side by side, which is too many streams for the processor to follow. So
// each block of a panel prefetches its share of the next panel, in order.
void prefetch_next_panel(const WeightFormat& format, const std::byte* rows, int columns, int k) {
  const std::byte* share = rows + kPanelRows * format.row_bytes(columns + k);
  for (int offset = 0; offset < kPanelRows * format.block_bytes; offset += 64) {
    __builtin_prefetch(share + offset, 0, 2);
  }
}

template <WeightType kType>
struct Interleaved {
  static constexpr WeightFormat kFormat = weight_format(kType);
  using Layout = PanelBlock<kType>;

  static void pack_block(const reference::Block& block, int row, std::byte* packed) {
    std::memcpy(packed + row * sizeof(Half), &block.scale, sizeof(Half));
    if constexpr (kFormat.has_min) {
      std::memcpy(packed + Layout::kMins + row * sizeof(Half), &block.min, sizeof(Half));
    }
    if constexpr (Layout::kFactorQuads > 0) {
      uint8_t factors[2 * Layout::kSubBlocks];
      std::memcpy(factors, block.sub_scales, Layout::kSubBlocks);
      std::memcpy(factors + Layout::kSubBlocks, block.sub_mins, Layout::kSubBlocks);
      pack_planes<kFormat.sub_scale_bits, Layout::kFactorQuads>(
          factors, packed + Layout::kFactors + 4 * row);
    }
    pack_planes<kFormat.code_bits, Layout::kCodeQuads>(block.codes,
                                                       packed + Layout::kCodes + 4 * row);
  }

  static void unpack_block(const std::byte* packed, int row, reference::Block& block) {
    std::memcpy(&block.scale, packed + row * sizeof(Half), sizeof(Half));
    if constexpr (kFormat.has_min) {
      std::memcpy(&block.min, packed + Layout::kMins + row * sizeof(Half), sizeof(Half));
    }
    uint8_t factors[2 * Layout::kSubBlocks] = {1, 1};
    unpack_planes<kFormat.sub_scale_bits, Layout::kFactorQuads>(packed + Layout::kFactors + 4 * row,
                                                                factors);
    std::memcpy(block.sub_scales, factors, Layout::kSubBlocks);
    std::memcpy(block.sub_mins, factors + Layout::kSubBlocks, Layout::kSubBlocks);
    unpack_planes<kFormat.code_bits, Layout::kCodeQuads>(packed + Layout::kCodes + 4 * row,
                                                         block.codes);
  }

  // Bonsai's files hold a scale, and then a quad of codes in each byte. A row's four bytes of a
  // line are four such bytes, transposed, so the blocks need no decoding.
  static void pack_quad_bytes(const std::byte* rows, int columns, std::byte* panel) {
    constexpr int kLines = Layout::kCodeQuads / 4;
    const int64_t row_bytes = kFormat.row_bytes(columns);
    for (int k = 0; k < columns; k += kFormat.block_weights, panel += Layout::kBytes) {
      prefetch_next_panel(kFormat, rows, columns, k);
      uint32_t words[kLines * kPanelRows];
      for (int row = 0; row < kPanelRows; ++row) {
        const std::byte* stored = rows + row * row_bytes + kFormat.row_bytes(k);
        std::memcpy(panel + row * sizeof(Half), stored, sizeof(Half));
        for (int line = 0; line < kLines; ++line) {
          words[line * kPanelRows + row] = load_quad(stored + sizeof(Half) + 4 * line);
        }
      }
      for (uint32_t& word : words) word = transpose_fields(word);
      std::memcpy(panel + Layout::kCodes, words, sizeof words);
    }
  }

  static void pack_panel(const std::byte* rows, int columns, std::byte* panel) {
    if constexpr (kType == WeightType::kPQ2_0 || kType == WeightType::kQ2_0) {
      return pack_quad_bytes(rows, columns, panel);
    }
    const int64_t row_bytes = kFormat.row_bytes(columns);
    reference::Block block{};
    for (int k = 0; k < columns; k += kFormat.block_weights) {
      prefetch_next_panel(kFormat, rows, columns, k);
      std::byte* packed = panel + kFormat.memory_row_bytes(k) * kPanelRows;
      for (int row = 0; row < kPanelRows; ++row) {
        const std::byte* stored = rows + row * row_bytes + kFormat.row_bytes(k);
        if constexpr (kFormat.is_quantized()) {
          reference::decode_block(kType, stored, block);
          pack_block(block, row, packed);
        } else {
          std::memcpy(packed + row * kFormat.block_bytes, stored, kFormat.block_bytes);
        }
      }
    }
  }

  static void read_row(const std::byte* panel, int row, int columns, float* weights) {
    reference::Block block{};
    for (int k = 0; k < columns; k += kFormat.block_weights) {
      const std::byte* packed = panel + kFormat.memory_row_bytes(k) * kPanelRows;
      if constexpr (kFormat.is_quantized()) {
        unpack_block(packed, row, block);
        reference::dequantize_block(kFormat, block, weights + k);
      } else {
        weights[k] = reference::load_float(kType, packed + row * kFormat.block_bytes);
      }
    }
  }

  static MatrixKernels table() { return {.pack_panel = pack_panel, .read_row = read_row}; }
};

}  // namespace

void pack_compact_panel(WeightType type, const std::byte* rows, int columns, std::byte* compact) {
  const WeightFormat& format = weight_format(type);
  const int64_t row_bytes = format.row_bytes(columns);
  for (int k = 0; k < columns; k += format.block_weights) {
    prefetch_next_panel(format, rows, columns, k);
    const std::byte* stored = rows + format.row_bytes(k);
    std::byte* packed = compact + kPanelRows * format.compact_row_bytes(k);
    std::byte* lines = packed + kPanelRows * sizeof(Half);
    for (int row = 0; row < kPanelRows; ++row, stored += row_bytes) {
      const reference::CompactBlock block = reference::compact_block(format, stored);
      std::memcpy(packed + row * sizeof(Half), &block.scale, sizeof(Half));
      for (int word = 0; word < format.compact.words(); ++word) {
        std::memcpy(lines + word * kLineBytes + 4 * row, &block.words[word], 4);
      }
    }
  }
}

MatrixKernels interleaved_layout(WeightType type) { return for_weight_type<Interleaved>(type); }

}  // namespace ternd::cpu
