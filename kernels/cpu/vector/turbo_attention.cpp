#include "kernels/cpu/vector/float_tile.h"
#include "kernels/cpu/vector/kernels.h"
#include "kernels/cpu/vector/softmax.h"
#include "kernels/cpu/vector/turbo_product.h"

namespace ternd::cpu::TERND_ISA {
namespace {

using turbo::kBlockSize;
using turbo::kStripScaleBytes;
using turbo::kStripTokens;

// Up to kMaxTurboRows queries against one tile.
struct Meeting {
  // It leaves the arrays as they are.
  Meeting(const turbo::Span& span, int first_query, int index, bool prefetches, int visible,
          float* results)
      : queries(span.queries + first_query),
        tile(span.tiles[index]),
        next_tile(span.tiles[smaller(index + (prefetches ? 1 : 0), span.tile_count - 1)]),
        head_size(span.head_size),
        strips((visible + kStripTokens - 1) / kStripTokens),
        outputs(results + first_query * span.head_size) {}

  const turbo::Query* queries;
  const turbo::Tile& tile;
  const turbo::Tile& next_tile;  // to prefetch
  int head_size;
  int strips;  // that the last query sees
  float* outputs;
  alignas(Floats) float scores[kMaxTurboRows][kPageTokens];
  alignas(Floats) int8_t weights[kMaxTurboRows][kPageTokens];
  float weight_scales[kMaxTurboRows];
  int32_t weight_sums[kMaxTurboRows];
};

// The pairs that hardly turn within a page add one number to all its scores.
void start_scores_with_bias(Meeting& meeting, int rows, const turbo::BiasAngles& bias) {
  const float* page = bias.pages + int64_t{meeting.tile.first / kPageTokens} * bias.width;
  alignas(Floats) float turned[kMaxTurboRows][kMaxHeadSize];
  for (int row = 0; row < rows; ++row) {
    Pairs others = {};
    for (int k = 0; k < bias.width; k += sizeof(Pairs) / sizeof(float)) {
      const Pairs pairs =
          multiply_pairs(load_pairs(meeting.queries[row].bias_products + k), load_pairs(page + k));
      store_pairs(turned[row] + k, pairs);
      if (k < bias.first_exact || k >= bias.end_exact) others += pairs;
    }
    const Floats constant = splat(meeting.queries[row].unturned_bias_product + lane_sum<2>(others));
    for (int slot = 0; slot < kPageTokens; slot += kLanes) {
      store(meeting.scores[row] + slot, constant);
    }
  }
  const FloatSource<kPageTokens> source{
      bias.slots + bias.first_exact * kPageTokens + meeting.tile.first % kPageTokens, kStripValues};
  multiply_strips<FloatSource<kPageTokens>, kMaxTurboRows>(
      {turned[0] + bias.first_exact, kMaxHeadSize, meeting.scores[0], kPageTokens,
       bias.end_exact - bias.first_exact},
      rows, source, meeting.strips);
}

TERND_INLINE ptrdiff_t strip_bytes(int bits, int head_size) {
  return kStripScaleBytes + kStripTokens / 8 * head_size * bits;
}

TERND_INLINE Floats load_scales(const std::byte* strip, int part) {
  return load_halves(strip + part * kStripScaleBytes / kParts) * turbo::kScaleUnit;
}

// The tiles of a span lie in one pool or in scratch memory, so their distance is not a pointer's.
TERND_INLINE ptrdiff_t distance(const std::byte* from, const std::byte* to) {
  return static_cast<ptrdiff_t>(reinterpret_cast<uintptr_t>(to) -
                                reinterpret_cast<uintptr_t>(from));
}

template <int kBits, int kRows>
struct AddKeyScores {
  static void run(Meeting& meeting) {
    const ptrdiff_t ahead = distance(meeting.tile.keys, meeting.next_tile.keys);
    for (int index = 0; index < meeting.strips; ++index) {
      const std::byte* strip = meeting.tile.keys + index * strip_bytes(kBits, meeting.head_size);
      __builtin_prefetch(strip + ahead);
      Ints sums[kRows][kParts];
      multiply_blocks<kBits, kRows, sizeof(turbo::Query)>(
          {strip + kStripScaleBytes, kBits * turbo::kVectorBytes, meeting.head_size / kBlockSize,
           ahead, meeting.queries->integers},
          sums);
      TERND_UNROLL
      for (int i = 0; i < kRows * kParts; ++i) {
        const int row = i / kParts;
        const int part = i % kParts;
        const turbo::Query& query = meeting.queries[row];
        float* scores = meeting.scores[row] + index * kStripTokens + part * kLanes;
        const Floats dots = to_floats(sums[row][part] - kLevelOffset<kBits> * query.sum);
        const Floats marked = load_scales(strip, part);
        const Floats bias = Ints(marked) < 0 ? Floats{} : load(scores);
        store(scores, add_product(bias, dots, magnitude(marked) * query.scale));
      }
    }
  }
};

template <int kBits, int kRows>
struct AddValues {
  static void run(Meeting& meeting) {
    const ptrdiff_t ahead = distance(meeting.tile.values, meeting.next_tile.values);
    const ptrdiff_t stride = strip_bytes(kBits, meeting.head_size);
    for (int index = 0; index < meeting.strips; ++index) {
      __builtin_prefetch(meeting.tile.values + index * stride + ahead);
    }
    const std::byte* block = meeting.tile.values + kStripScaleBytes;
    for (int k = 0; k < meeting.head_size; k += kBlockSize, block += kBits * turbo::kVectorBytes) {
      Ints sums[kRows][kParts];
      multiply_blocks<kBits, kRows, kPageTokens>(
          {block, stride, meeting.strips, ahead, meeting.weights[0]}, sums);
      TERND_UNROLL
      for (int i = 0; i < kRows * kParts; ++i) {
        const int row = i / kParts;
        const int part = i % kParts;
        float* outputs = meeting.outputs + row * meeting.head_size + k + part * kLanes;
        const Floats dots =
            to_floats(sums[row][part] - kLevelOffset<kBits> * meeting.weight_sums[row]);
        store(outputs, add_product(load(outputs), dots, splat(meeting.weight_scales[row])));
      }
    }
  }
};

template <template <int, int> class Kernel, int kRows = kMaxTurboRows>
TERND_INLINE void dispatch(int bits, int rows, Meeting& meeting) {
  if constexpr (kRows > 1) {
    if (rows < kRows) return dispatch<Kernel, kRows - 1>(bits, rows, meeting);
  }
  switch (bits) {
    case 2: return Kernel<2, kRows>::run(meeting);
    case 3: return Kernel<3, kRows>::run(meeting);
    case 4: return Kernel<4, kRows>::run(meeting);
    default: return Kernel<8, kRows>::run(meeting);
  }
}

// Folds the values' scales into a row's weights, and rounds them.
void round_weights(Meeting& meeting, int row, int visible) {
  float* weights = meeting.scores[row];
  const ptrdiff_t stride = strip_bytes(meeting.tile.value_bits, meeting.head_size);
  for (int strip = 0; strip < meeting.strips; ++strip) {
    TERND_UNROLL
    for (int part = 0; part < kParts; ++part) {
      float* lanes = weights + strip * kStripTokens + part * kLanes;
      store(lanes, load(lanes) * load_scales(meeting.tile.values + strip * stride, part));
    }
  }
  // The scale of a slot that was never written may be NaN.
  for (int slot = visible; slot < meeting.strips * kStripTokens; ++slot) weights[slot] = 0;
  int8_t* integers = meeting.weights[row];
  meeting.weight_scales[row] = quantize_group(weights, kPageTokens, integers);
  meeting.weight_sums[row] = sum_int8s(integers, kPageTokens);
}

void attend_tile(const turbo::Span& span, int index, PageSoftmax& softmax, float* outputs) {
  const turbo::Tile& tile = span.tiles[index];
  const auto seen = [&](int query) {
    return SeenSlots(span.queries[query].first_seen - tile.first,
                     span.queries[query].last_seen + 1 - tile.first, tile.tokens);
  };
  for (int first = 0; first < span.query_count; first += kMaxTurboRows) {
    const int rows = smaller(kMaxTurboRows, span.query_count - first);
    Meeting meeting(span, first, index, first + rows == span.query_count,
                    seen(first + rows - 1).end, outputs);
    start_scores_with_bias(meeting, rows, span.bias);
    dispatch<AddKeyScores>(tile.key_bits, rows, meeting);
    for (int row = 0; row < rows; ++row) {
      softmax.weigh(first + row, meeting.scores[row], seen(first + row));
    }
    for (int row = 0; row < rows; ++row) round_weights(meeting, row, seen(first + row).end);
    dispatch<AddValues>(tile.value_bits, rows, meeting);
  }
}

}  // namespace

void attend_turbo(const turbo::Span& span, const PartialAttention& result) {
  PageSoftmax softmax(result, span.query_count, span.head_size);
  for (int index = 0; index < span.tile_count; ++index) {
    attend_tile(span, index, softmax, result.outputs);
  }
  softmax.finish();
}

}  // namespace ternd::cpu::TERND_ISA
