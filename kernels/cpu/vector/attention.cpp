#include "kernels/reference/attention.h"
#include "kernels/cpu/vector/cache_tiles.h"
#include "kernels/cpu/vector/kernels.h"
#include "kernels/cpu/vector/softmax.h"

namespace ternd::cpu::TERND_ISA {
namespace {

TERND_INLINE void store_finite_halves(Half* halves, Floats values) {
  values = lesser(values, splat(reference::kLargestCached));
  store_halves(halves, greater(values, splat(-reference::kLargestCached)));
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
void store_head(CacheType type, const float* head, int head_size, int slot, std::byte* tile) {
  if (type == CacheType::kF16) {
    Half halves[kMaxHeadSize];
    for (int k = 0; k < head_size; k += kLanes) store_finite_halves(halves + k, load(head + k));
    return scatter<kSide>(halves, head_size, slot, tile);
  }
  int8_t integers[kMaxHeadSize];
  Half* scales = reinterpret_cast<Half*>(tile + kPageTokens * head_size) + slot;
  for (int k = 0; k < head_size; k += kCacheGroupValues, scales += kPageTokens) {
    const int count = smaller(kCacheGroupValues, head_size - k);
    Half copies[kLanes];
    store_finite_halves(copies, splat(quantize_group(head + k, count, integers + k)));
    *scales = copies[0];
  }
  scatter<kSide>(integers, head_size, slot, tile);
}

void attend_page(const AttentionSpan& span, int page, PageSoftmax& softmax, float* results) {
  const int head_size = span.layout.head_size;
  const int64_t offset = span.pages[page] * span.page_stride;
  const int64_t ahead =
      span.pages[smaller(page + 1, span.page_count - 1)] * span.page_stride - offset;
  const auto seen = [&](int query) {
    return SeenSlots(span.first_keys[query] - page * kPageTokens,
                     span.key_counts[query] - page * kPageTokens, kPageTokens);
  };
  QueryTiles queries;
  for (int first = 0; first < span.query_count;) {
    const int rows = next_tile(span.query_count - first);
    // An earlier query gives the tile's later keys a weight of 0, which changes none of its sums.
    queries.tiles[queries.count++] = {first, rows, seen(first + rows - 1).end};
    first += rows;
  }
  alignas(kCacheLineBytes) float scores[kMaxSpanQueries * kPageTokens];
  std::memset(scores, 0, sizeof(float) * span.query_count * kPageTokens);
  CacheTile<Side::kKeys>(span.layout.key_type, span.keys + offset, head_size, ahead)
      .multiply(queries, span.queries, scores);
  for (int query = 0; query < span.query_count; ++query) {
    softmax.weigh(query, scores + query * kPageTokens, seen(query));
  }
  CacheTile<Side::kValues>(span.layout.value_type, span.values + offset, head_size, ahead)
      .multiply(queries, scores, results);
}

}  // namespace

void store_key(CacheType type, const float* key, int head_size, int slot, std::byte* tile) {
  store_head<Side::kKeys>(type, key, head_size, slot, tile);
}

void store_value(CacheType type, const float* value, int head_size, int slot, std::byte* tile) {
  store_head<Side::kValues>(type, value, head_size, slot, tile);
}

void attend(const AttentionSpan& span, const PartialAttention& result) {
  PageSoftmax softmax(result, span.query_count, span.layout.head_size);
  for (int page = 0; page < span.page_count; ++page)
    attend_page(span, page, softmax, result.outputs);
  softmax.finish();
}

}  // namespace ternd::cpu::TERND_ISA
