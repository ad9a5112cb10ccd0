#pragma once

#include <cstdint>
#include <string_view>

namespace ternd {

// The values are GGUF's tensor type ids.
enum class WeightType : uint32_t {
  kF32 = 0,
  kF16 = 1,
  kQ4_0 = 2,
  kQ4_1 = 3,
  kQ5_0 = 6,
  kQ5_1 = 7,
  kQ8_0 = 8,
  kQ2_K = 10,
  kQ3_K = 11,
  kQ4_K = 12,
  kQ5_K = 13,
  kQ6_K = 14,
  kIQ2_XXS = 16,
  kIQ2_XS = 17,
  kIQ3_XXS = 18,
  kIQ1_S = 19,
  kIQ4_NL = 20,
  kIQ3_S = 21,
  kIQ2_S = 22,
  kIQ4_XS = 23,
  kIQ1_M = 29,
  kBF16 = 30,
  kTQ1_0 = 34,
  kTQ2_0 = 35,
  kMXFP4 = 39,
  kQ1_0 = 41,
  kQ2_0 = 42,  // in blocks of 64; the reader takes older files' blocks of 128 as PQ2_0
  kPQ2_0 = 142,
  kPTQ1_0 = 143,
};

enum class Packing {
  kNone,
  kBase3,           // five codes to a byte
  kSignedEntries,   // a codebook has the codes but for their top bit, which each weight has itself
  kShiftedEntries,  // the same, but an entry's weights share that bit
};

// A second way to hold a block, for the types whose codes take much more room than a file gives
// them. It is an f16 scale and some 32-bit words, which kernels/reference/compact.h describes. A
// GPU always uses it, and a CPU where memory is short.
struct CompactForm {
  Packing packing = Packing::kNone;
  int entry_weights = 0;
  int index_bits = 0;
  int sub_scale_words = 0;

  bool operator==(const CompactForm&) const = default;

  constexpr bool exists() const { return packing != Packing::kNone; }
  constexpr bool has_codebook() const { return entry_weights > 0; }
  constexpr int entries() const { return has_codebook() ? 256 / entry_weights : 0; }

  // Of each entry, beyond the low byte of its index.
  constexpr int high_bits() const {
    return index_bits - 8 + (packing == Packing::kShiftedEntries ? 1 : 0);
  }

  constexpr int code_words() const { return packing == Packing::kBase3 ? 7 : entries() / 4; }
  constexpr int sign_words() const { return packing == Packing::kSignedEntries ? 8 : 0; }
  constexpr int high_words() const { return entries() * high_bits() / 32; }

  constexpr int first_sub_scale_word() const { return code_words() + sign_words(); }
  constexpr int first_high_word() const { return first_sub_scale_word() + sub_scale_words; }
  constexpr int words() const { return first_high_word() + high_words(); }
};

// All that a kernel knows of a weight type. Weight k of a quantized block, in sub-block j, is
//
//   scale_unit * scale * (sub_scale[j] - sub_scale_offset) * (level(code[k]) - code_offset)
//     + min * sub_min[j]
//
// with f16 `scale` and `min`, and unsigned integers for the rest. In a format with no
// `sub_scale_bits`, a block is one sub-block and both of its factors are 1. The widths are those of
// a block in memory; a file may pack it tighter, in base 3 or through a codebook.
struct WeightFormat {
  WeightType type;
  std::string_view name;
  int block_weights;
  int block_bytes;    // in a file
  int code_bits = 0;  // 0 for floating-point formats
  int code_offset = 0;
  bool has_min = false;
  int sub_block_weights = 1;
  int sub_scale_bits = 0;  // of each sub_scale, and of each sub_min
  int sub_scale_offset = 0;
  const uint8_t* levels = nullptr;  // 16 of them, if a code is not its own level
  float scale_unit = 1;             // a power of two
  CompactForm compact;

  constexpr bool is_quantized() const { return code_bits > 0; }
  constexpr int sub_blocks() const { return block_weights / sub_block_weights; }
  constexpr int level(int code) const { return levels != nullptr ? levels[code] : code; }

  constexpr int64_t row_bytes(int64_t columns) const {
    return columns / block_weights * block_bytes;
  }

  // A row's bytes in a device's memory, which in either form are never fewer than in a file.
  constexpr int64_t memory_row_bytes(int64_t columns) const {
    if (!is_quantized()) return row_bytes(columns);
    const int factor_bits = (has_min ? 2 : 1) * (16 + sub_blocks() * sub_scale_bits);
    return columns / block_weights * ((factor_bits + block_weights * code_bits) / 8);
  }
  constexpr int64_t compact_row_bytes(int64_t columns) const {
    if (!compact.exists()) return memory_row_bytes(columns);
    return columns / block_weights * (2 + 4 * compact.words());
  }
};

// Each table holds a format's values plus its code offset. In the IQ2 and IQ3 formats, a code is
// the rank of a codebook's magnitude, and its top bit negates it. In the IQ1 formats it is the rank
// of -1, 0 or 1, in eighths, and its top bit says whether an eighth is subtracted or added.
inline constexpr uint8_t kSignLevels[16] = {0, 2};
inline constexpr uint8_t kIQ4Levels[16] = {1,   24,  45,  63,  79,  93,  106, 118,
                                           129, 141, 153, 166, 181, 197, 217, 241};
inline constexpr uint8_t kMXFP4Levels[16] = {12, 13, 14, 15, 16, 18, 20, 24,
                                             12, 11, 10, 9,  8,  6,  4,  0};
inline constexpr uint8_t kIQ3SLevels[16] = {16, 18, 20, 22, 24, 26, 28, 30,
                                            14, 12, 10, 8,  6,  4,  2,  0};
inline constexpr uint8_t kIQ3XXSLevels[16] = {66, 74, 82, 90, 98, 106, 114, 124,
                                              58, 50, 42, 34, 26, 18,  10,  0};
inline constexpr uint8_t kIQ2Levels[16] = {51, 68, 86, 0, 35, 18, 0, 0};
inline constexpr uint8_t kIQ1Levels[16] = {2, 10, 18, 0, 0, 8, 16, 0};

// A type whose blocks of 256 weights are entries of a codebook, with sub-scales that are odd.
constexpr WeightFormat with_codebook(WeightFormat format, Packing packing, int entry_weights,
                                     int index_bits) {
  format.compact = {packing, entry_weights, index_bits, format.sub_blocks() / 8};
  return format;
}

inline constexpr WeightFormat kWeightFormats[] = {
    {WeightType::kF32, "F32", 1, 4},
    {WeightType::kF16, "F16", 1, 2},
    {WeightType::kBF16, "BF16", 1, 2},
    {WeightType::kQ8_0, "Q8_0", 32, 34, 8, 128, false, 32},
    {WeightType::kQ4_0, "Q4_0", 32, 18, 4, 8, false, 32},
    {WeightType::kQ4_1, "Q4_1", 32, 20, 4, 0, true, 32},
    {WeightType::kQ5_0, "Q5_0", 32, 22, 5, 16, false, 32},
    {WeightType::kQ5_1, "Q5_1", 32, 24, 5, 0, true, 32},
    {WeightType::kQ2_K, "Q2_K", 256, 84, 2, 0, true, 16, 4},
    {WeightType::kQ3_K, "Q3_K", 256, 110, 3, 4, false, 16, 6, 32},
    {WeightType::kQ4_K, "Q4_K", 256, 144, 4, 0, true, 32, 6},
    {WeightType::kQ5_K, "Q5_K", 256, 176, 5, 0, true, 32, 6},
    {WeightType::kQ6_K, "Q6_K", 256, 210, 6, 32, false, 16, 8, 128},
    {WeightType::kPQ2_0, "PQ2_0", 128, 34, 2, 1, false, 128},
    {WeightType::kPTQ1_0, "PTQ1_0", 128, 28, 2, 1, false, 128, 0, 0, nullptr, 1, {Packing::kBase3}},
    {WeightType::kQ2_0, "Q2_0", 64, 18, 2, 1, false, 64},
    {WeightType::kTQ1_0, "TQ1_0", 256, 54, 2, 1, false, 256},
    {WeightType::kTQ2_0, "TQ2_0", 256, 66, 2, 1, false, 256},
    {WeightType::kQ1_0, "Q1_0", 128, 18, 1, 1, false, 128, 0, 0, kSignLevels},
    {WeightType::kIQ4_NL, "IQ4_NL", 32, 18, 4, 128, false, 32, 0, 0, kIQ4Levels},
    {WeightType::kIQ4_XS, "IQ4_XS", 256, 136, 4, 128, false, 32, 8, 32, kIQ4Levels},
    with_codebook({WeightType::kIQ3_S, "IQ3_S", 256, 110, 4, 15, false, 32, 8, 0, kIQ3SLevels},
                  Packing::kSignedEntries, 4, 9),
    with_codebook(
        {WeightType::kIQ3_XXS, "IQ3_XXS", 256, 98, 4, 62, false, 32, 8, 0, kIQ3XXSLevels, 0.25F},
        Packing::kSignedEntries, 4, 8),
    with_codebook(
        {WeightType::kIQ2_S, "IQ2_S", 256, 82, 3, 43, false, 16, 8, 0, kIQ2Levels, 0.125F},
        Packing::kSignedEntries, 8, 10),
    with_codebook(
        {WeightType::kIQ2_XS, "IQ2_XS", 256, 74, 3, 43, false, 16, 8, 0, kIQ2Levels, 0.125F},
        Packing::kSignedEntries, 8, 9),
    with_codebook(
        {WeightType::kIQ2_XXS, "IQ2_XXS", 256, 66, 3, 43, false, 32, 8, 0, kIQ2Levels, 0.125F},
        Packing::kSignedEntries, 8, 8),
    with_codebook({WeightType::kIQ1_M, "IQ1_M", 256, 56, 3, 9, false, 16, 8, 0, kIQ1Levels, 0.125F},
                  Packing::kShiftedEntries, 8, 11),
    with_codebook({WeightType::kIQ1_S, "IQ1_S", 256, 50, 3, 9, false, 32, 8, 0, kIQ1Levels, 0.125F},
                  Packing::kShiftedEntries, 8, 11),
    {WeightType::kMXFP4, "MXFP4", 32, 17, 4, 12, false, 32, 0, 0, kMXFP4Levels},
};

// Null for a GGUF type id that has no kernels.
constexpr const WeightFormat* find_weight_format(uint32_t type_id) {
  for (const WeightFormat& format : kWeightFormats) {
    if (static_cast<uint32_t>(format.type) == type_id) return &format;
  }
  return nullptr;
}

constexpr const WeightFormat& weight_format(WeightType type) {
  return *find_weight_format(static_cast<uint32_t>(type));
}

}  // namespace ternd
