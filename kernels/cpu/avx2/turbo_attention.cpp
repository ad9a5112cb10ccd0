#include "kernels/cpu/avx2/float_tile.h"
#include "kernels/cpu/avx2/kernels.h"
#include "kernels/cpu/avx2/softmax.h"
#include "kernels/cpu/avx2/turbo_product.h"

namespace ternd::cpu::avx2 {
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
  alignas(32) float scores[kMaxTurboRows][kPageTokens];
  alignas(32) int8_t weights[kMaxTurboRows][kPageTokens];
  float weight_scales[kMaxTurboRows];
  int32_t weight_sums[kMaxTurboRows];
};

struct SlotAngleSource {
  const float* angles;

  TERND_INLINE __m256 load(int strip, ptrdiff_t k, int half) const {
    return _mm256_loadu_ps(angles + k * kPageTokens + strip * kStripValues + half * kLanes);
  }
};

// The pairs that hardly turn within a page add one number to all its scores.
void start_scores_with_bias(Meeting& meeting, int rows, const turbo::BiasAngles& bias) {
  const float* page = bias.pages + int64_t{meeting.tile.first / kPageTokens} * bias.width;
  alignas(32) float turned[kMaxTurboRows][kMaxHeadSize];
  for (int row = 0; row < rows; ++row) {
    __m256 others = _mm256_setzero_ps();
    for (int k = 0; k < bias.width; k += kLanes) {
      const __m256 products = _mm256_loadu_ps(meeting.queries[row].bias_products + k);
      const __m256 angles = _mm256_loadu_ps(page + k);
      const __m256 crossed =
          _mm256_mul_ps(_mm256_permute_ps(products, 0xb1), _mm256_movehdup_ps(angles));
      const __m256 pairs = _mm256_fmaddsub_ps(products, _mm256_moveldup_ps(angles), crossed);
      _mm256_store_ps(turned[row] + k, pairs);
      if (k < bias.first_exact || k >= bias.end_exact) others = _mm256_add_ps(others, pairs);
    }
    const __m256 constant =
        _mm256_set1_ps(meeting.queries[row].unturned_bias_product +
                       lane_sum(_mm256_blend_ps(others, _mm256_setzero_ps(), 0xaa)));
    for (int slot = 0; slot < kPageTokens; slot += kLanes) {
      _mm256_store_ps(meeting.scores[row] + slot, constant);
    }
  }
  const SlotAngleSource source{bias.slots + bias.first_exact * kPageTokens +
                               meeting.tile.first % kPageTokens};
  multiply_strips<SlotAngleSource, kMaxTurboRows>(
      {turned[0] + bias.first_exact, kMaxHeadSize, meeting.scores[0], kPageTokens,
       bias.end_exact - bias.first_exact},
      rows, source, meeting.strips);
}

TERND_INLINE ptrdiff_t strip_bytes(int bits, int head_size) {
  return kStripScaleBytes + kStripTokens / 8 * head_size * bits;
}

TERND_INLINE __m256 load_scales(const std::byte* strip, int half) {
  return _mm256_mul_ps(load_halves(strip + half * kStripScaleBytes / 2),
                       _mm256_set1_ps(turbo::kScaleUnit));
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
      __m256i sums[kRows][2];
      multiply_blocks<kBits, kRows, sizeof(turbo::Query)>(
          {strip + kStripScaleBytes, kBits * turbo::kVectorBytes, meeting.head_size / kBlockSize,
           ahead, meeting.queries->integers},
          sums);
      TERND_UNROLL
      for (int i = 0; i < 2 * kRows; ++i) {
        const turbo::Query& query = meeting.queries[i >> 1];
        float* scores = meeting.scores[i >> 1] + index * kStripTokens + (i & 1) * kLanes;
        const __m256 dots = _mm256_cvtepi32_ps(_mm256_sub_epi32(
            sums[i >> 1][i & 1], _mm256_set1_epi32(kLevelOffset<kBits> * query.sum)));
        const __m256 marked = load_scales(strip, i & 1);
        const __m256 bias = _mm256_blendv_ps(_mm256_load_ps(scores), _mm256_setzero_ps(), marked);
        const __m256 scales = _mm256_mul_ps(_mm256_andnot_ps(_mm256_set1_ps(-0.0F), marked),
                                            _mm256_set1_ps(query.scale));
        _mm256_store_ps(scores, _mm256_fmadd_ps(dots, scales, bias));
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
      __m256i sums[kRows][2];
      multiply_blocks<kBits, kRows, kPageTokens>(
          {block, stride, meeting.strips, ahead, meeting.weights[0]}, sums);
      TERND_UNROLL
      for (int i = 0; i < 2 * kRows; ++i) {
        const int row = i >> 1;
        float* outputs = meeting.outputs + row * meeting.head_size + k + (i & 1) * kLanes;
        const __m256 dots = _mm256_cvtepi32_ps(_mm256_sub_epi32(
            sums[row][i & 1], _mm256_set1_epi32(kLevelOffset<kBits> * meeting.weight_sums[row])));
        _mm256_storeu_ps(outputs, _mm256_fmadd_ps(dots, _mm256_set1_ps(meeting.weight_scales[row]),
                                                  _mm256_loadu_ps(outputs)));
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
  for (int half = 0; half < 2 * meeting.strips; ++half) {
    const __m256 scales = load_scales(meeting.tile.values + (half >> 1) * stride, half & 1);
    float* lanes = weights + half * kLanes;
    _mm256_store_ps(lanes, _mm256_mul_ps(_mm256_load_ps(lanes), scales));
  }
  // The scale of a slot that was never written may be NaN.
  for (int slot = visible; slot < meeting.strips * kStripTokens; ++slot) weights[slot] = 0;
  int8_t* integers = meeting.weights[row];
  meeting.weight_scales[row] = quantize_group(weights, kPageTokens, integers);
  const __m256i zero = _mm256_setzero_si256();
  const __m256i quarters = _mm256_sad_epu8(
      _mm256_add_epi8(load_vector(integers), load_vector(integers + turbo::kVectorBytes)), zero);
  const __m128i halves =
      _mm_add_epi32(_mm256_castsi256_si128(quarters), _mm256_extracti128_si256(quarters, 1));
  meeting.weight_sums[row] = _mm_cvtsi128_si32(halves) + _mm_extract_epi32(halves, 2);
}

void attend_tile(const turbo::Span& span, int index, PageSoftmax& softmax, float* outputs) {
  const turbo::Tile& tile = span.tiles[index];
  const auto visible = [&](int query) {
    return smaller(tile.tokens, span.queries[query].position + 1 - tile.first);
  };
  for (int first = 0; first < span.query_count; first += kMaxTurboRows) {
    const int rows = smaller(kMaxTurboRows, span.query_count - first);
    Meeting meeting(span, first, index, first + rows == span.query_count, visible(first + rows - 1),
                    outputs);
    start_scores_with_bias(meeting, rows, span.bias);
    dispatch<AddKeyScores>(tile.key_bits, rows, meeting);
    for (int row = 0; row < rows; ++row) {
      softmax.weigh(first + row, meeting.scores[row], visible(first + row));
    }
    for (int row = 0; row < rows; ++row) round_weights(meeting, row, visible(first + row));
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

}  // namespace ternd::cpu::avx2
