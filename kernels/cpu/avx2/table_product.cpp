// Products with weights of one or two bits, by table lookup in place of multiplication.
//
// Four weights of a row can meet four columns in few ways: 81 if they are ternary. A table holds
// the sum for each way, as one vector of int16 with a lane for each of 16 tokens. Four weights then
// cost one load and one addition, and all the rows of a band share the work of making the table.
// The integers are those of reference::quantized_dot, and so are the bits of the result.
#include "kernels/cpu/instruction_sets.h"
#include "kernels/cpu/vector/panel_codes.h"

namespace ternd::cpu::avx2 {
namespace {

// A value for each token of a group. Lane 2i is token i and lane 2i + 1 is token 8 + i, so that a
// shift or a mask widens eight tokens in their order.
using Words = int16_t __attribute__((vector_size(32)));
static_assert(sizeof(Words) == kTableTokens * sizeof(int16_t));

// The tables of one step are alive together. Ternary ones take 20 KiB, which stays in L1.
constexpr int kTables = kStepQuads;
constexpr int kMostEntries = 256;
constexpr int kMostBlockWeights = 128;  // more could overflow int16
constexpr int kStepAheadBytes = 3 * kCacheLineBytes;
constexpr int kMostBandRows = kMostBandPanels * kPanelRows;

// Where one row's eight entries of a step lie, in bytes from the first table, 16 bits for each.
struct RowOffsets {
  uint64_t fours[2];
};

struct Workspace {
  Words tables[kTables * kMostEntries];
  Words inputs[kMostBlockWeights];  // one block of a group of tokens
  Words block_sums[kMostBandRows];  // so far, between the steps of a block
  float row_scales[kMostBandRows];  // divided by 2^16, as the sums are widened by a shift
  Floats token_scales[2];
  RowOffsets offsets[kMostBlockWeights / kStepWeights][kMostBandRows];
};

// One round of a transposition: it interleaves the units of rows i and i + kCount / 2.
template <int kCount, typename Vector, typename Low, typename High>
TERND_INLINE void interleave(Vector (&rows)[kCount], Low low, High high) {
  Vector mixed[kCount];
  TERND_UNROLL
  for (int i = 0; i < kCount / 2; ++i) {
    mixed[2 * i] = low(rows[i], rows[i + kCount / 2]);
    mixed[2 * i + 1] = high(rows[i], rows[i + kCount / 2]);
  }
  std::memcpy(rows, mixed, sizeof mixed);
}

TERND_INLINE void transpose_bytes(__m128i (&rows)[16]) {
  TERND_UNROLL
  for (int round = 0; round < 4; ++round) {
    interleave(
        rows, [](__m128i a, __m128i b) { return _mm_unpacklo_epi8(a, b); },
        [](__m128i a, __m128i b) { return _mm_unpackhi_epi8(a, b); });
  }
}

// Turns a panel's sums from [row][token] into [token][row].
void transpose_sums(float* sums) {
  float by_row[kPanelRows][kTableTokens];
  std::memcpy(by_row, sums, sizeof by_row);
  for (int row = 0; row < kPanelRows; row += 4) {
    for (int token = 0; token < kTableTokens; token += 4) {
      __m128 square[4];
      for (int i = 0; i < 4; ++i) square[i] = _mm_loadu_ps(&by_row[row + i][token]);
      _MM_TRANSPOSE4_PS(square[0], square[1], square[2], square[3]);
      for (int i = 0; i < 4; ++i) _mm_storeu_ps(sums + (token + i) * kPanelRows + row, square[i]);
    }
  }
}

// Adds one step's entries to the sums of every row. The last step of a block also scales them, and
// adds them to `sums`. Meanwhile it prefetches a step's share of each panel's next block.
template <bool kIsFirst, bool kIsLast>
__attribute__((noinline)) void look_up_step(Workspace& work, int step, int panels,
                                            const std::byte* ahead, ptrdiff_t panel_bytes,
                                            float* __restrict sums) {
  const auto* tables = reinterpret_cast<const std::byte*>(work.tables);
  const Floats token_scales[2] = {work.token_scales[0], work.token_scales[1]};
  const RowOffsets* offsets = work.offsets[step];
  for (ptrdiff_t first = 0; first < panels * kPanelRows; first += kPanelRows) {
    prefetch<2>(ahead, kStepAheadBytes);
    ahead += panel_bytes;
    TERND_UNROLL
    for (int i = 0; i < kPanelRows; ++i) {
      const ptrdiff_t row = first + i;
      Words sum = kIsFirst ? Words{} : work.block_sums[row];
      TERND_UNROLL
      for (uint64_t four : offsets[row].fours) {
        TERND_UNROLL
        for (int table = 0; table < 4; ++table, four >>= 16) {
          asm("" : "+r"(four));  // so that each shift works in place, on the last one's result
          sum += *reinterpret_cast<const Words*>(tables + (table < 3 ? four & 0xffff : four));
        }
      }
      if constexpr (kIsLast) {
        const Ints widened[2] = {Ints(sum) << 16, Ints(sum) & ~0xffff};
        TERND_UNROLL
        for (int half = 0; half < 2; ++half) {
          float* to = sums + row * kTableTokens + half * kLanes;
          const Floats dot = to_floats(widened[half]) * work.row_scales[row];
          store(to, add_product(load(to), dot, token_scales[half]));
        }
      } else {
        work.block_sums[row] = sum;
      }
    }
  }
}

template <WeightType kType>
struct TableProduct {
  using Layout = PanelBlock<kType>;
  static constexpr WeightFormat kFormat = Layout::kFormat;
  static constexpr int kWeights = kFormat.block_weights;
  static constexpr int kSteps = kWeights / kStepWeights;
  static_assert(kSteps > 1 && Layout::kBytes / kSteps <= kStepAheadBytes);

  // A token's activations are a list of these.
  struct InputBlock {
    int8_t integers[kWeights];
    float scale;
  };

  static int64_t activation_bytes(int columns) { return sizeof(InputBlock) * (columns / kWeights); }

  static void prepare(const float* input, int columns, int token, int /*tokens*/,
                      std::byte* activations) {
    auto* blocks = reinterpret_cast<InputBlock*>(activations + token * activation_bytes(columns));
    for (int b = 0; b < columns / kWeights; ++b) {
      blocks[b].scale = quantize_group(input + b * kWeights, kWeights, blocks[b].integers);
    }
  }

  static void multiply(const Band& band) {
    const int tiles = (band.tokens + kTableTokens - 1) / kTableTokens * band.panels;
    std::memset(band.sums, 0, sizeof(float) * kTableSums * tiles);
    for (int block = 0; block < band.columns / kWeights; ++block) {
      // Ternary models never use the fourth code of two bits, but their formats allow it.
      if constexpr (kFormat.code_bits == 1) {
        add_block<2>(band, block);
      } else if (!add_block<3>(band, block)) {
        add_block<4>(band, block);
      }
    }
    for (int tile = 0; tile < tiles; ++tile) transpose_sums(band.sums + tile * kTableSums);
  }

 private:
  // With tables for codes below kCodes. If the block has another code, it does nothing and is
  // false.
  template <int kCodes>
  static bool add_block(const Band& band, int block) {
    Workspace& work = *static_cast<Workspace*>(band.workspace);
    const int blocks = band.columns / kWeights;
    const ptrdiff_t panel_bytes = ptrdiff_t{Layout::kBytes} * blocks;
    const std::byte* weights = band.first_panel + block * Layout::kBytes;
    if (!find_entries<kCodes>(weights, band.panels, panel_bytes, work)) return false;

    const auto* inputs = reinterpret_cast<const InputBlock*>(band.activations) + block;
    float* sums = band.sums;
    for (int first = 0; first < band.tokens; first += kTableTokens) {
      gather_inputs(inputs + first * blocks, blocks, band.tokens - first, work);
      for (int step = 0; step < kSteps; ++step) {
        fill_tables<kCodes>(work.inputs + step * kStepWeights, work.tables);
        const auto look_up_all = step == 0           ? look_up_step<true, false>
                                 : step < kSteps - 1 ? look_up_step<false, false>
                                                     : look_up_step<false, true>;
        const std::byte* ahead = weights + Layout::kBytes + step * Layout::kBytes / kSteps;
        look_up_all(work, step, band.panels, ahead, panel_bytes, sums);
      }
      sums += band.panels * kTableSums;
    }
    return true;
  }

  // Lanes past the last token repeat it.
  static void gather_inputs(const InputBlock* inputs, ptrdiff_t stride, int tokens,
                            Workspace& work) {
    const InputBlock* lanes[kTableTokens];
    for (int token = 0; token < kTableTokens; ++token) {
      const InputBlock* input = inputs + smaller(token, tokens - 1) * stride;
      lanes[token % kLanes * 2 + token / kLanes] = input;
      work.token_scales[token / kLanes][token % kLanes] = input->scale;
    }
    for (int k = 0; k < kWeights; k += 16) {
      __m128i square[16];
      TERND_UNROLL
      for (int i = 0; i < 16; ++i) square[i] = load_half_vector(lanes[i]->integers + k);
      transpose_bytes(square);
      TERND_UNROLL
      for (int i = 0; i < 16; ++i) work.inputs[k + i] = Words(_mm256_cvtepi8_epi16(square[i]));
    }
  }

  // `pair` is the first column's code plus kCodes times the second's.
  template <int kCodes>
  static TERND_INLINE Words sum_of_pair(int pair, Words first, Words second) {
    const auto weight = [](int code) {
      return static_cast<int16_t>(kFormat.level(code) - kFormat.code_offset);
    };
    return first * weight(pair % kCodes) + second * weight(pair / kCodes);
  }

  // A byte of a panel holds the codes of columns that are four apart, so a table's are too.
  template <int kCodes>
  static void fill_tables(const Words* inputs, Words* __restrict entries) {
    constexpr int kPairs = kCodes * kCodes;
    TERND_NO_UNROLL
    for (int table = 0; table < kTables; ++table) {
      const Words* columns = inputs + table / 4 * 16 + table % 4;
      Words lows[kPairs];
      TERND_UNROLL
      for (int i = 0; i < kPairs; ++i) lows[i] = sum_of_pair<kCodes>(i, columns[0], columns[4]);
      TERND_UNROLL
      for (int i = 0; i < kPairs; ++i) {
        const Words high = sum_of_pair<kCodes>(i, columns[8], columns[12]);
        TERND_UNROLL
        for (const Words& low : lows) *entries++ = high + low;
      }
    }
  }

  // Each byte's four codes of two bits, as the digits of a number in base kCodes.
  template <int kCodes>
  static TERND_INLINE Bytes entry_numbers(Bytes codes) {
    if constexpr (kCodes == 4) return codes;
    static constexpr uint8_t kLow[16] = {0, 1, 2, 0, 3, 4, 5, 0, 6, 7, 8};
    static constexpr uint8_t kHigh[16] = {0, 9, 18, 0, 27, 36, 45, 0, 54, 63, 72};
    return _mm256_add_epi8(look_up(load_table(kLow), own_nibbles(codes, 0)),
                           look_up(load_table(kHigh), own_nibbles(codes, 1)));
  }

  // `first` has eight rows' entries in tables 0 to 3, and `second` those in tables 4 to 7.
  template <int16_t kEntries>
  static TERND_INLINE void store_offsets(Bytes first, Bytes second, RowOffsets* rows) {
    constexpr Words kNumbers = {0, 1, 2, 3, 4, 5, 6, 7, 0, 1, 2, 3, 4, 5, 6, 7};
    const Bytes pairs[2] = {_mm256_unpacklo_epi32(first, second),
                            _mm256_unpackhi_epi32(first, second)};
    TERND_UNROLL
    for (int row = 0; row < 4; ++row) {
      const Bytes entries = row % 2 == 0 ? _mm256_unpacklo_epi8(pairs[row / 2], Bytes{})
                                         : _mm256_unpackhi_epi8(pairs[row / 2], Bytes{});
      const Bytes offsets = shift_up(Bytes(Words(entries) + kNumbers * kEntries), 5);
      _mm256_storeu2_m128i(reinterpret_cast<__m128i*>(rows + row + 4),
                           reinterpret_cast<__m128i*>(rows + row), offsets);
    }
  }

  // Sets the offsets and scales of one block of every panel. False if a code is kCodes or more.
  template <int kCodes>
  static bool find_entries(const std::byte* block, int panels, ptrdiff_t panel_bytes,
                           Workspace& work) {
    constexpr int kEntries = kCodes * kCodes * kCodes * kCodes;
    Bytes both_bits = {};
    for (int first = 0; first < panels * kPanelRows; first += kPanelRows, block += panel_bytes) {
      TERND_UNROLL
      for (int part = 0; part < kParts; ++part) {
        const int row = first + part * kLanes;
        const Floats scales = load_halves(block + part * kLanes * sizeof(Half));
        store(work.row_scales + row, scales * (kFormat.scale_unit / 0x1p16F));
        TERND_UNROLL
        for (int step = 0; step < kSteps; ++step) {
          const std::byte* line =
              block + Layout::kCodes + step * kFormat.code_bits * kLineBytes + part * sizeof(Bytes);
          RowOffsets* offsets = work.offsets[step] + row;
          const Bytes codes = load_vector(line);
          if constexpr (kFormat.code_bits == 1) {
            store_offsets<kEntries>(own_nibbles(codes, 0), own_nibbles(codes, 1), offsets);
          } else {
            const Bytes more = load_vector(line + kLineBytes);
            both_bits |= (codes & shift_down(codes, 1)) | (more & shift_down(more, 1));
            store_offsets<kEntries>(entry_numbers<kCodes>(codes), entry_numbers<kCodes>(more),
                                    offsets);
          }
        }
      }
    }
    return kCodes != 3 || _mm256_testz_si256(both_bits, splat_byte(0x55)) != 0;
  }
};

template <WeightType kType>
struct TableMatrix {
  static MatrixKernels table() {
    constexpr WeightFormat kFormat = weight_format(kType);
    if constexpr (kFormat.is_quantized() && kFormat.code_bits <= 2 &&
                  kFormat.block_weights <= kMostBlockWeights) {
      using Product = TableProduct<first_alike(kType)>;
      return {.tables = {.activation_bytes = Product::activation_bytes,
                         .prepare = Product::prepare,
                         .multiply = Product::multiply,
                         .workspace_bytes = sizeof(Workspace)}};
    }
    return {};
  }
};

}  // namespace

TableKernels table_kernels(WeightType type, float speedup) {
  TableKernels kernels = for_weight_type<TableMatrix>(type).tables;
  if (kernels.multiply != nullptr) kernels.speedup = speedup;
  return kernels;
}

}  // namespace ternd::cpu::avx2
