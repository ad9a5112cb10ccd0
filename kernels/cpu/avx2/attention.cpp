#include "kernels/reference/attention.h"
#include "kernels/cpu/avx2/cache_tiles.h"
#include "kernels/cpu/avx2/kernels.h"
#include "kernels/cpu/avx2/softmax.h"

namespace ternd::cpu::avx2 {
namespace {

TERND_INLINE __m128i to_finite_halves(__m256 values) {
  values = _mm256_min_ps(values, _mm256_set1_ps(reference::kLargestCached));
  values = _mm256_max_ps(values, _mm256_set1_ps(-reference::kLargestCached));
  return _mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT);
}

template <Side kSide, typename Value>
void scatter(const Value* head, int head_size, int slot, std::byte* tile) {
  auto* values = reinterpret_cast<Value*>(tile);
  const ptrdiff_t stride = strip_stride<kSide>(head_size);
  if constexpr (kSide == Side::kKeys) {
    Value* lane = values + slot / kStripValues * stride + slot % kStripValues;
    for (int k = 0; k < head_size; ++k) lane[k * kStripValues] = head[k];
  } else {
    for (int k = 0; k < head_size; k += kStripValues) {
      std::memcpy(values + k / kStripValues * stride + slot * kStripValues, head + k,
                  kStripValues * sizeof(Value));
    }
  }
}

template <Side kSide>
void store(CacheType type, const float* head, int head_size, int slot, std::byte* tile) {
  if (type == CacheType::kF16) {
    Half halves[kMaxHeadSize];
    for (int k = 0; k < head_size; k += kLanes) {
      _mm_storeu_si128(reinterpret_cast<__m128i*>(halves + k),
                       to_finite_halves(_mm256_loadu_ps(head + k)));
    }
    return scatter<kSide>(halves, head_size, slot, tile);
  }
  int8_t integers[kMaxHeadSize];
  Half* scales = reinterpret_cast<Half*>(tile + kPageTokens * head_size) + slot;
  for (int k = 0; k < head_size; k += kCacheGroupValues, scales += kPageTokens) {
    const int count = smaller(kCacheGroupValues, head_size - k);
    const float scale = quantize_group(head + k, count, integers + k);
    *scales = static_cast<Half>(_mm_cvtsi128_si32(to_finite_halves(_mm256_set1_ps(scale))));
  }
  scatter<kSide>(integers, head_size, slot, tile);
}

void attend_page(const AttentionSpan& span, int page, PageSoftmax& softmax, float* results) {
  const int head_size = span.layout.head_size;
  const int64_t offset = span.pages[page] * span.page_stride;
  const int64_t ahead =
      span.pages[smaller(page + 1, span.page_count - 1)] * span.page_stride - offset;
  const CacheTile<Side::kKeys> keys(span.layout.key_type, span.keys + offset, head_size);
  const CacheTile<Side::kValues> values(span.layout.value_type, span.values + offset, head_size);
  const auto visible = [&](int query) {
    return smaller(span.key_counts[query] - page * kPageTokens, kPageTokens);
  };
  for (int first = 0; first < span.query_count;) {
    const int rows = next_tile(span.query_count - first);
    const int64_t tile_ahead = first + rows == span.query_count ? ahead : 0;
    // An earlier query gives the tile's later keys a weight of 0, which changes none of its sums.
    const int slots = visible(first + rows - 1);
    float* outputs = results + first * head_size;
    alignas(32) float scores[kMaxTileRows][kPageTokens];
    std::memset(scores, 0, rows * sizeof scores[0]);
    keys.multiply({span.queries + first * head_size, head_size, scores[0], kPageTokens, head_size},
                  rows, (slots + kStripValues - 1) / kStripValues, tile_ahead);
    for (int row = 0; row < rows; ++row) {
      softmax.weigh(first + row, scores[row], visible(first + row));
    }
    values.multiply({scores[0], kPageTokens, outputs, head_size, slots}, rows,
                    head_size / kStripValues, tile_ahead);
    first += rows;
  }
}

}  // namespace

void store_key(CacheType type, const float* key, int head_size, int slot, std::byte* tile) {
  store<Side::kKeys>(type, key, head_size, slot, tile);
}

void store_value(CacheType type, const float* value, int head_size, int slot, std::byte* tile) {
  store<Side::kValues>(type, value, head_size, slot, tile);
}

void attend(const AttentionSpan& span, const PartialAttention& result) {
  PageSoftmax softmax(result, span.query_count, span.layout.head_size);
  for (int page = 0; page < span.page_count; ++page)
    attend_page(span, page, softmax, result.outputs);
  softmax.finish();
}

}  // namespace ternd::cpu::avx2
