#include "kernels/cpu/attention.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "kernels/reference/attention.h"
#include "kernels/reference/elementwise.h"

namespace ternd::cpu {
namespace {

// With fewer tiles than this for each thread, their spans become tasks of their own.
constexpr int kTilesPerThread = 8;

// Those tasks' results wait to be merged. Tiles take turns, so that they need about this much.
constexpr int64_t kWaitingFloats = 4 << 20;

int64_t partial_floats(int queries, int head_size) {
  return round_up<int64_t>(int64_t{queries} * (head_size + 2), 16);
}

PartialAttention partial_at(float* memory, int queries, int head_size) {
  float* maxima = memory + queries * head_size;
  return {.maxima = maxima, .totals = maxima + queries, .outputs = memory};
}

void normalise_head(std::span<float> head, const std::optional<Norm>& norm) {
  if (norm) reference::rms_norm(head, address<float>(norm->weights), norm->epsilon, head.data());
}

void normalise_and_rotate(std::span<float> head, const std::optional<Norm>& norm,
                          const Rotation& rotation, int row) {
  normalise_head(head, norm);
  reference::rotate(head.data(), row_of(rotation.angles, row), rotation.pairs_adjacent);
}

}  // namespace

struct Attention::Operation {
  const Batch& batch;
  Rows queries;
  const KvLayer& cache;
  Rows output;
  int head_size;
  int group;

  std::span<float> head(const Rows& rows, const QueryTile& tile, int index) const {
    return row_of(rows, (tile.first_query + index) / group)
        .subspan(query_head(tile, index) * head_size, head_size);
  }

  int query_head(const QueryTile& tile, int index) const {
    return tile.kv_head * group + (tile.first_query + index) % group;
  }
};

void Attention::rotate_and_store(const Batch& batch, const AttentionInput& input,
                                 const KvLayer& cache) {
  const int heads = cache.layout.heads;
  cut_into_pieces(batch);
  if (cache.layout.is_turbo()) {
    turbo_.begin(batch, pieces_, cache, input.queries.width / input.keys.width);
    if (input.keys.count > 0 && pieces_.size() > batch.runs.size()) {
      pool_.for_each(heads, [&](int kv_head, int /*thread*/) { turbo_.rescue_tails(kv_head); });
    }
  }
  // The tokens of a tile share cache lines, and even bytes, so one task stores them all.
  pool_.for_each(heads * static_cast<int>(pieces_.size()), [&](int task, int /*thread*/) {
    const Piece& piece = pieces_[task / heads];
    for (int row = piece.first_row; row < piece.first_row + piece.rows; ++row) {
      store_row(batch, input, cache, task / heads, task % heads, row);
    }
  });
}

void Attention::cut_into_pieces(const Batch& batch) {
  pieces_.clear();
  for (const Batch::Run& run : batch.runs) {
    const int end = run.first_row + run.rows;
    for (int row = run.first_row; row < end; row += pieces_.back().rows) {
      pieces_.push_back(
          {&run, row, std::min(end - row, kPageTokens - batch.positions[row] % kPageTokens)});
    }
  }
}

void Attention::store_row(const Batch& batch, const AttentionInput& input, const KvLayer& cache,
                          int piece, int kv_head, int row) const {
  const KvLayout& layout = cache.layout;
  const int size = layout.head_size;
  const int group = input.queries.width / input.keys.width;
  for (int head = kv_head * group; head < (kv_head + 1) * group; ++head) {
    const std::span<float> query = row_of(input.queries, row).subspan(head * size, size);
    normalise_and_rotate(query, input.query_norm, input.rotation, row);
    if (layout.is_turbo()) turbo_.prepare_query(row, head, query.data());
  }
  if (input.keys.count == 0) return;
  const std::span<float> key = row_of(input.keys, row).subspan(kv_head * size, size);
  float* value = &row_of(input.values, row)[kv_head * size];
  normalise_and_rotate(key, input.key_norm, input.rotation, row);
  normalise_head({value, key.size()}, input.value_norm);
  if (layout.is_turbo()) return turbo_.store(piece, row, kv_head, key.data(), value);

  const PageId page =
      batch.page_of(*pieces_[piece].run, cache.window_page, batch.positions[row] / kPageTokens);
  const int slot = batch.positions[row] % kPageTokens;
  std::byte* tiles =
      address(cache.first_page) + page * cache.page_stride + kv_head * layout.head_bytes();
  kernels_.store_key(layout.key_type, key.data(), size, slot, tiles);
  kernels_.store_value(layout.value_type, value, size, slot, tiles + layout.key_bytes());
}

void Attention::attend(const Batch& batch, Rows queries, const KvLayer& cache, Rows output) {
  const int head_size = cache.layout.head_size;
  const int group = queries.width / head_size / cache.layout.heads;
  const Operation operation{batch, queries, cache, output, head_size, group};
  plan_tiles(operation);
  const bool has_long_tile = std::any_of(tiles_.begin(), tiles_.end(),
                                         [](const QueryTile& tile) { return tile.spans() > 1; });
  if (has_long_tile && pool_.threads() > 1 &&
      std::ssize(tiles_) < kTilesPerThread * pool_.threads()) {
    for (int first = 0; first < std::ssize(tiles_);) first = attend_by_span(operation, first);
  } else {
    attend_by_tile(operation);
  }
}

void Attention::plan_tiles(const Operation& operation) {
  tiles_.clear();
  const int group = operation.group;
  const AttentionRule& rule = operation.cache.rule;
  for (int kv_head = 0; kv_head < operation.cache.layout.heads; ++kv_head) {
    for (int index = 0; index < std::ssize(pieces_); ++index) {
      const Piece& piece = pieces_[index];
      const int end = (piece.first_row + piece.rows) * group;
      const int size =
          divide_up(piece.rows * group, divide_up(piece.rows * group, kMaxSpanQueries));
      for (int query = piece.first_row * group; query < end; query += size) {
        const int queries = std::min(size, end - query);
        const Position first = rule.first_seen(operation.batch, query / group);
        const Position last = rule.last_seen(operation.batch, (query + queries - 1) / group);
        tiles_.push_back(
            {index, kv_head, query, queries, first / kPageTokens, last / kPageTokens + 1});
      }
    }
  }
}

void Attention::attend_by_tile(const Operation& operation) {
  const int64_t stride = partial_floats(kMaxSpanQueries, operation.head_size);
  auto* partials = partials_.reserve<float>(stride * pool_.threads());
  pool_.for_each(static_cast<int>(tiles_.size()), [&](int task, int thread) {
    merge_spans(operation, tiles_[task], [&](int span) {
      float* partial = partials + thread * stride;
      attend_span(operation, tiles_[task], span, partial);
      return partial;
    });
  });
}

// Takes some tiles from `first_tile` on, and returns the first that it left.
int Attention::attend_by_span(const Operation& operation, int first_tile) {
  span_tasks_.clear();
  int64_t floats = 0;
  int end = first_tile;
  for (; end < std::ssize(tiles_) && floats < kWaitingFloats; ++end) {
    for (int span = 0; span < tiles_[end].spans(); ++span) {
      span_tasks_.push_back({end, span, floats});
      floats += partial_floats(tiles_[end].queries, operation.head_size);
    }
  }
  auto* partials = partials_.reserve<float>(floats);
  pool_.for_each(static_cast<int>(span_tasks_.size()), [&](int index, int /*thread*/) {
    const SpanTask& task = span_tasks_[index];
    attend_span(operation, tiles_[task.tile], task.span, partials + task.partial_offset);
  });
  pool_.for_each(end - first_tile, [&](int index, int /*thread*/) {
    const int tile = first_tile + index;
    const auto first = std::partition_point(span_tasks_.begin(), span_tasks_.end(),
                                            [&](const SpanTask& task) { return task.tile < tile; });
    merge_spans(operation, tiles_[tile],
                [&](int span) { return partials + first[span].partial_offset; });
  });
  return end;
}

void Attention::attend_span(const Operation& operation, const QueryTile& tile, int span,
                            float* partial) const {
  const Batch& batch = operation.batch;
  const KvLayout& layout = operation.cache.layout;
  const int size = operation.head_size;
  const int start = (tile.first_span() + span) * kSpanPages;
  const int first_page = std::max(start, tile.first_page);
  const int page_count = std::min(start + kSpanPages, tile.end_page) - first_page;
  const PartialAttention result = partial_at(partial, tile.queries, size);
  if (layout.is_turbo()) {
    return turbo_.attend(
        {tile.piece, tile.kv_head, tile.first_query, tile.queries, first_page, page_count}, result);
  }
  const float scale = 1 / std::sqrt(static_cast<float>(size));
  float queries[kMaxSpanQueries * kMaxHeadSize];
  const AttentionRule& rule = operation.cache.rule;
  int first_keys[kMaxSpanQueries];
  int key_counts[kMaxSpanQueries];
  for (int i = 0; i < tile.queries; ++i) {
    const std::span<const float> query = operation.head(operation.queries, tile, i);
    for (int k = 0; k < size; ++k) queries[i * size + k] = query[k] * scale;
    const int row = (tile.first_query + i) / operation.group;
    first_keys[i] = rule.first_seen(batch, row) - first_page * kPageTokens;
    key_counts[i] = rule.last_seen(batch, row) + 1 - first_page * kPageTokens;
  }
  const std::byte* keys = address(operation.cache.first_page) + tile.kv_head * layout.head_bytes();
  PageId pages[kSpanPages];
  for (int i = 0; i < page_count; ++i) {
    pages[i] = batch.page_of(*pieces_[tile.piece].run, operation.cache.window_page, first_page + i);
  }
  kernels_.attend({.queries = queries,
                   .first_keys = first_keys,
                   .key_counts = key_counts,
                   .query_count = tile.queries,
                   .pages = pages,
                   .page_count = page_count,
                   .keys = keys,
                   .values = keys + layout.key_bytes(),
                   .page_stride = operation.cache.page_stride,
                   .layout = layout},
                  result);
}

template <typename PartialOf>
void Attention::merge_spans(const Operation& operation, const QueryTile& tile,
                            const PartialOf& partial_of) const {
  std::optional<reference::RunningSoftmax> softmaxes[kMaxSpanQueries];
  const float* sinks = floats_of(operation.cache.rule.sinks);
  for (int i = 0; i < tile.queries; ++i) {
    softmaxes[i].emplace(operation.head(operation.output, tile, i));
    if (sinks != nullptr) softmaxes[i]->start_with_sink(sinks[operation.query_head(tile, i)]);
  }
  for (int span = 0; span < tile.spans(); ++span) {
    const PartialAttention partial =
        partial_at(partial_of(span), tile.queries, operation.head_size);
    for (int i = 0; i < tile.queries; ++i) {
      softmaxes[i]->merge(partial.maxima[i], partial.totals[i],
                          partial.outputs + i * operation.head_size);
    }
  }
  for (int i = 0; i < tile.queries; ++i) {
    softmaxes[i]->divide();
    if (operation.cache.layout.is_turbo()) {
      turbo_.restore_output(tile.kv_head, operation.head(operation.output, tile, i).data());
    }
  }
}

}  // namespace ternd::cpu
