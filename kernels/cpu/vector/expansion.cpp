// Turns a compact panel into the ordinary one that the products read. Both have a lane for each
// row, so only the codebook's entries are fetched one at a time.
#include <iterator>

#include "kernels/cpu/panel_layout.h"
#include "kernels/cpu/vector/kernels.h"
#include "kernels/reference/codebooks.h"

namespace ternd::cpu::TERND_ISA {
namespace {

using Words = uint32_t __attribute__((vector_size(sizeof(Bytes))));
using HalfWords = uint16_t __attribute__((vector_size(sizeof(Bytes))));

// Expansion is slower than memory, so it need not look as far ahead as a product does.
constexpr int kExpansionDistance = 4096;  // bytes

// One part of the rows, in lines that start here.
struct LinesIn {
  const std::byte* first;

  TERND_INLINE Words operator[](int line) const {
    return Words(load_vector(first + line * kLineBytes));
  }
};

TERND_INLINE void store_line(void* lines, int line, int part, Words words) {
  std::memcpy(static_cast<std::byte*>(lines) + line * kLineBytes + part * sizeof words, &words,
              sizeof words);
}

// Each entry's ranks, as the lower half of a row's bytes in a line of the widest plane.
template <WeightType kType>
struct PlaneCodebook {
  static constexpr WeightFormat kFormat = weight_format(kType);

  uint32_t entries[1 << kFormat.compact.index_bits] = {};

  constexpr PlaneCodebook() {
    for (int index = 0; index < 1 << kFormat.compact.index_bits; ++index) {
      for (int k = 0; k < kFormat.compact.entry_weights; ++k) {
        entries[index] |= reference::entry_rank(kFormat, index, k) << (k % 4 * 8 + k / 4 * 2);
      }
    }
  }
};

template <WeightType kType>
constexpr PlaneCodebook<kType> kPlaneCodebook;

template <WeightType kType>
class EntryBlock {
 public:
  TERND_INLINE static void expand(const std::byte* words, std::byte* block) {
    alignas(64) uint32_t indices[kEntries][kPanelRows];
    TERND_NO_UNROLL
    for (int part = 0; part < kParts; ++part) {
      list_indices({words + part * sizeof(Words)}, part, indices);
    }
    TERND_NO_UNROLL
    for (int pair = 0; pair < kEntries / 2; ++pair) {
      const int line = kHasTopPlane ? pair + pair / 2 : pair;
      look_up_pair(indices[2 * pair], indices[2 * pair + 1],
                   block + Layout::kCodes + line * kLineBytes);
    }
    TERND_NO_UNROLL
    for (int part = 0; part < kParts; ++part) {
      const LinesIn lines{words + part * sizeof(Words)};
      widen_sub_scales(lines, part, block + Layout::kFactors);
      add_top_bits(lines, part, block + Layout::kCodes);
    }
  }

 private:
  using Layout = PanelBlock<kType>;
  static constexpr CompactForm kForm = Layout::kFormat.compact;
  static constexpr int kEntries = kForm.entries();

  // Codes of three bits have a plane for the third, and those of four are one plane.
  static constexpr bool kHasTopPlane = Layout::kFormat.code_bits == 3;

  TERND_INLINE static void list_indices(LinesIn lines, int part, void* indices) {
    constexpr uint32_t kHighMask = (1 << (kForm.index_bits - 8)) - 1;
    TERND_NO_UNROLL
    for (int word = 0; word < kEntries / 4; ++word) {
      const int first_bit = 4 * word * kForm.high_bits();
      const Words low = lines[word];
      Words high = {};
      if (kHighMask != 0) high = lines[kForm.first_high_word() + first_bit / 32] >> first_bit % 32;
      TERND_UNROLL
      for (int i = 0; i < 4; ++i) {
        store_line(indices, 4 * word + i, part,
                   (low >> 8 * i & 255) | (high >> i * kForm.high_bits() & kHighMask) << 8);
      }
    }
  }

  // Plain loads outrun the gather instructions of most processors.
  TERND_INLINE static void look_up_pair(const uint32_t* first, const uint32_t* second,
                                        std::byte* line) {
    const uint32_t* entries = kPlaneCodebook<kType>.entries;
    TERND_UNROLL
    for (int row = 0; row < kPanelRows; ++row) {
      uint32_t ranks = entries[first[row]] | entries[second[row]] << 4;
      asm("" : "+r"(ranks));  // or the compiler would build vectors lane by lane
      std::memcpy(line + 4 * row, &ranks, sizeof ranks);
    }
  }

  TERND_INLINE static void widen_sub_scales(LinesIn lines, int part, std::byte* factors) {
    TERND_UNROLL
    for (int quad = 0; quad < Layout::kFactorQuads; ++quad) {
      Words nibbles = lines[kForm.first_sub_scale_word() + quad / 2] >> quad % 2 * 16 & 0xffff;
      nibbles = (nibbles | nibbles << 8) & 0x00ff00ff;
      nibbles = (nibbles | nibbles << 4) & 0x0f0f0f0f;
      store_line(factors, quad, part, nibbles << 1 | 0x01010101);
    }
  }

  // Bit q of each byte is for quad q of the step.
  TERND_INLINE static Words top_bits(LinesIn lines, int step) {
    if (kForm.packing == Packing::kSignedEntries) return lines[kForm.code_words() + step];
    Words shifts = lines[kForm.first_high_word() + step / 2] >> (step % 2 * 16 + 3) & 0x1111;
    shifts = (shifts | shifts >> 2) & 0x0505;
    shifts = (shifts | shifts >> 4) & 0x55;
    return shifts * 0x03030303;
  }

  TERND_INLINE static void add_top_bits(LinesIn lines, int part, std::byte* codes) {
    const LinesIn ranks{codes + part * sizeof(Words)};
    TERND_NO_UNROLL
    for (int step = 0; step < Layout::kCodeQuads / kStepQuads; ++step) {
      const Words bits = top_bits(lines, step);
      if constexpr (kHasTopPlane) {
        store_line(codes, 3 * step + 2, part, bits);
      } else {
        TERND_UNROLL
        for (int i = 0; i < 4; ++i) {
          const Words pair = bits >> 2 * i;
          store_line(codes, 4 * step + i, part,
                     ranks[4 * step + i] | (pair & 0x01010101) << 3 | (pair & 0x02020202) << 6);
        }
      }
    }
  }
};

// The bytes of a vector, as fractions of 256 with room to be multiplied.
class Fractions {
 public:
  TERND_INLINE explicit Fractions(Words bytes)
      : even_(HalfWords(bytes) & 255), odd_(HalfWords(bytes) >> 8) {}

  // Removes each one's first digit in this base.
  TERND_INLINE Bytes take_digits(uint16_t base) {
    const HalfWords even = even_ * base;
    const HalfWords odd = odd_ * base;
    even_ = even & 255;
    odd_ = odd & 255;
    return Bytes(even >> 8 | (odd & 0xff00));
  }

 private:
  HalfWords even_;
  HalfWords odd_;
};

template <WeightType kType>
TERND_INLINE void expand_base_3(const std::byte* words, std::byte* block) {
  // A digit in base 9 is two codes.
  static constexpr uint8_t kCodePairs[16] = {0, 4, 8, 1, 5, 9, 2, 6, 10};
  constexpr int kWords = PanelBlock<kType>::kFormat.compact.words();
  const Bytes code_pairs = load_table(kCodePairs);
  std::byte* codes = block + PanelBlock<kType>::kCodes;
  TERND_UNROLL
  for (int part = 0; part < kParts; ++part) {
    const LinesIn lines{words + part * sizeof(Words)};
    Words last_line = {};
    TERND_UNROLL
    for (int word = 0; word < kWords; ++word) {
      Fractions fractions(lines[word]);
      const auto low = Words(look_up(code_pairs, fractions.take_digits(9)));
      const auto high = Words(look_up(code_pairs, fractions.take_digits(9)));
      store_line(codes, word, part, low | high << 4);
      if (word < 4) last_line |= Words(fractions.take_digits(3)) << 2 * word;
    }
    store_line(codes, kWords, part, last_line);
  }
}

template <WeightType kType>
void expand_blocks(const std::byte* __restrict compact, int columns, std::byte* __restrict panel) {
  constexpr WeightFormat kFormat = PanelBlock<kType>::kFormat;
  constexpr int kScaleBytes = kPanelRows * sizeof(Half);
  constexpr int kCompactBytes = kPanelRows * kFormat.compact_row_bytes(kFormat.block_weights);
  for (int k = 0; k < columns; k += kFormat.block_weights) {
    prefetch<2>(compact + kExpansionDistance, kCompactBytes);
    std::memcpy(panel, compact, kScaleBytes);
    if constexpr (kFormat.compact.has_codebook()) {
      EntryBlock<kType>::expand(compact + kScaleBytes, panel);
    } else {
      expand_base_3<kType>(compact + kScaleBytes, panel);
    }
    compact += kCompactBytes;
    panel += PanelBlock<kType>::kBytes;
  }
}

template <size_t kIndex>
void expand_if_of_format(WeightType type, const std::byte* compact, int columns, std::byte* panel) {
  constexpr WeightFormat kFormat = kWeightFormats[kIndex];
  if constexpr (kFormat.compact.exists()) {
    if (type == kFormat.type) return expand_blocks<kFormat.type>(compact, columns, panel);
  }
  if constexpr (kIndex > 0) expand_if_of_format<kIndex - 1>(type, compact, columns, panel);
}

}  // namespace

void expand_panel(WeightType type, const std::byte* compact, int columns, std::byte* panel) {
  expand_if_of_format<std::size(kWeightFormats) - 1>(type, compact, columns, panel);
}

}  // namespace ternd::cpu::TERND_ISA
