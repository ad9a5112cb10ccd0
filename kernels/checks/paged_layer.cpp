#include "kernels/checks/paged_layer.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <random>

#include "kernels/key_bias_angles.h"
#include "kernels/reference/elementwise.h"

namespace ternd::checks {
namespace {

constexpr int kLayers = 2;
constexpr int kUnbiasedKeyPeriod = 5;
constexpr float kQueryEpsilon = 1e-2F;
constexpr float kKeyEpsilon = 1e-1F;
constexpr float kValueEpsilon = 1e-3F;

// Between 1 / 2 and 2.
Values random_factors(int count, uint32_t seed) {
  Values factors = random_values(count, seed);
  for (float& factor : factors) factor = std::exp2(factor);
  return factors;
}

// Normalises each head of each row if there are weights, and rotates it if there are angles.
void prepare_heads(Values& rows, int width, int size, const Values& weights, float epsilon,
                   const Values& angles, const RopePairs& pairs) {
  const size_t count = angles.empty() ? 0 : 2 * pairs.count;
  for (size_t first = 0; first < rows.size(); first += size) {
    const std::span head = std::span(rows).subspan(first, size);
    if (!weights.empty()) reference::rms_norm(head, weights.data(), epsilon, head.data());
    reference::rotate(head.data(), std::span(angles).subspan(first / width * count, count),
                      pairs.adjacent);
  }
}

}  // namespace

PagedLayer::PagedLayer(Backend& backend, const LayerShape& shape, const std::vector<int>& lengths)
    : backend_(backend), shape_(shape) {
  make_pool(lengths);
  make_constants();
  make_bias_angles(*std::max_element(lengths.begin(), lengths.end()));
}

void PagedLayer::make_pool(const std::vector<int>& lengths) {
  const KvLayout& layout = shape_.layout;
  const int64_t stride = std::max(kLayers * layout.bytes(), 2 * layout.precise_tile_bytes());
  const auto tail_pages = static_cast<int>(
      divide_up<int64_t>(int64_t{kLayers} * layout.tiles(), stride / layout.precise_tile_bytes()));
  const int lead_pages = shape_.has_window_pages ? 2 : 1;
  int count = 0;
  for (const int length : lengths)
    count += divide_up(length, kPageTokens) + lead_pages + tail_pages;
  const auto first = static_cast<PageId>(divide_up(shape_.unused_bytes, stride));
  std::vector<PageId> ids(count);
  std::iota(ids.begin(), ids.end(), first);
  std::shuffle(ids.begin(), ids.end(), std::mt19937());
  auto next = ids.begin();
  for (const int length : lengths) {
    const auto precise = next + divide_up(length, kPageTokens);
    const auto end = precise + lead_pages + tail_pages;
    sequences_.push_back({{next, precise}, {precise, end}});
    next = end;
  }

  const Buffer pool = backend_.allocate_pages(first + count, stride);
  backend_.upload(pool.at(first * stride),
                  Values(count * stride / sizeof(float), std::bit_cast<float>(0xffffffff)));
  if (first > count) wrapped_.resize((count + 1) * stride / sizeof(float));
  // With two lead pages, the layer's first strip is the last of the first page.
  const auto page_strips = static_cast<int>(stride / layout.precise_strip_bytes());
  cache_ = {pool.at(layout.bytes()),
            stride,
            layout,
            {.pool = pool,
             .first_tile = layout.tiles(),
             .first_strip = lead_pages > 1 ? page_strips - 1 : layout.tiles(),
             .lead_pages = lead_pages}};
  cache_.rule = {shape_.window, shape_.sees_joined_rows};
  if (shape_.has_window_pages) cache_.window_page = {3, 1};
  if (shape_.is_shared) {
    const int most_rows = std::accumulate(lengths.begin(), lengths.end(), 0);
    cache_.turbo.spills = backend_.allocate(layout.most_spill_bytes(most_rows));
  }
}

void PagedLayer::make_constants() {
  const int size = shape_.layout.head_size;
  const RopePairs& pairs = shape_.pairs;
  means_ = random_values(key_width(), 1, shape_.key_magnitude);
  key_scales_ = random_factors(key_width(), 2);
  value_scales_ = random_factors(key_width(), 3);
  for (int pair = 0; pair < pairs.count; ++pair) {
    frequencies_.push_back(std::pow(1e-3F, static_cast<float>(pair) / pairs.count));
  }
  if (shape_.has_norms) {
    weights_ = {random_values(size, 4, 2), random_factors(size, 5)};
    query_norm_ = {upload_values(backend_, weights_.query_norm), kQueryEpsilon};
    key_norm_ = {upload_values(backend_, weights_.key_norm), kKeyEpsilon};
  }
  if (shape_.has_value_norm) {
    weights_.value_norm = random_factors(size, 6);
    value_norm_ = {upload_values(backend_, weights_.value_norm), kValueEpsilon};
  }
  if (shape_.has_sinks) {
    weights_.sinks = random_values(query_width() / size, 7, 7);
    cache_.rule.sinks = upload_values(backend_, weights_.sinks);
  }
  // Where there are enough pairs, some at each end are turned page by page.
  constexpr int kStep = KeyBias::kPairMultiple;
  const int padded = round_up(pairs.count, kStep);
  const int margin = padded > 2 * kStep ? kStep : 0;
  cache_.turbo.bias = {upload_values(backend_, means_), pairs, margin, padded - margin};
  cache_.turbo.key_scales = upload_values(backend_, key_scales_);
  cache_.turbo.value_scales = upload_values(backend_, value_scales_);
}

void PagedLayer::make_bias_angles(int context) {
  if (frequencies_.empty()) return;
  const KeyBiasAngles angles = key_bias_angles(frequencies_, context);
  cache_.turbo.bias.page_angles = upload_values(backend_, angles.pages);
  cache_.turbo.bias.slot_angles = upload_values(backend_, angles.slots);
}

void PagedLayer::stretch(int tokens, int length) {
  std::vector<PageId>& pages = sequences_.front().pages;
  const int stored = tokens / kPageTokens;
  const int stretched = length / kPageTokens;
  std::vector<PageId> table{pages.front()};
  for (int page = 1; page < stretched; ++page) {
    table.push_back(pages[1 + page * (stored - 1) / stretched]);
  }
  table.insert(table.end(), pages.begin() + stored, pages.end());
  pages = table;
  make_bias_angles(static_cast<int>(pages.size()) * kPageTokens);
}

void PagedLayer::append_row(const RowRange& range, Position position, Heads& heads) const {
  const int width = key_width();
  const Values noise =
      random_values(query_width() + 2 * width, position * 64 + range.sequence * 2 + range.draft);
  const bool has_bias = position % kUnbiasedKeyPeriod != 0;
  for (int k = 0; k < width; ++k) {
    heads.keys.push_back(noise[k] * key_scales_[k] * shape_.key_magnitude +
                         (has_bias ? means_[k] : 0));
    heads.values.push_back(noise[width + k] * value_scales_[k] * shape_.value_magnitude);
  }
  for (int k = 0; k < query_width(); ++k) {
    heads.queries.push_back(noise[2 * width + k] * 2 * shape_.query_magnitude);
  }
  const size_t count = 2 * frequencies_.size();
  heads.angles.resize(heads.angles.size() + count);
  reference::compute_angles(position, frequencies_.data(), 1, std::span(heads.angles).last(count));
}

void PagedLayer::add_to_batch(const RowRange& range, Batch& batch) const {
  const Sequence& sequence = sequences_[range.sequence];
  const std::span precise(sequence.precise_pages);
  const WindowPage window = cache_.window_page;
  batch.add_run(range.first, std::vector<Token>(range.rows),
                window.count > 0 ? std::span<const PageId>() : sequence.pages, 0);
  const int lead_pages = cache_.turbo.lead_pages;
  batch.add_precise_pages(precise.first(lead_pages), precise.subspan(lead_pages));
  const int first_row = batch.runs.back().first_row;
  if (range.joined_rows > 0) batch.join_rows(first_row + range.first_joined, range.joined_rows);
  if (window.count == 0) return;
  const int first_page = cache_.rule.first_seen(batch, first_row) / kPageTokens;
  std::vector<PageId> blocks;
  for (const PageId page : std::span(sequence.pages).subspan(first_page)) {
    for (int i = 0; i < window.count; ++i) blocks.push_back(i == window.index ? page : precise[0]);
  }
  batch.add_window_pages(blocks, first_page, window.count);
}

AttentionInput PagedLayer::upload_heads(const Heads& heads) const {
  AttentionInput input{upload_rows(backend_, heads.queries, query_width()),
                       upload_rows(backend_, heads.keys, key_width()),
                       upload_rows(backend_, heads.values, key_width()), query_norm_, key_norm_};
  input.value_norm = value_norm_;
  if (shape_.pairs.count > 0) {
    input.rotation = {upload_rows(backend_, heads.angles, 2 * shape_.pairs.count),
                      shape_.pairs.adjacent};
  }
  return input;
}

Rows PagedLayer::start(const std::vector<RowRange>& step) {
  backend_.upload(cache_.turbo.pool, wrapped_);
  batch_.clear();
  Heads heads;
  for (const RowRange& range : step) {
    add_to_batch(range, batch_);
    for (int row = 0; row < range.rows; ++row) append_row(range, range.first + row, heads);
  }
  const AttentionInput input = upload_heads(heads);
  if (!shape_.is_shared) {
    backend_.begin_step(batch_);
    backend_.rotate_and_store(input, cache_);
    return input.queries;
  }

  // The pool's first layer comes in between, with other heads, and overwrites the scratch memory.
  AttentionInput sharing = upload_heads(heads);
  sharing.keys.count = sharing.values.count = 0;
  for (Values* rows : {&heads.queries, &heads.keys, &heads.values}) std::ranges::reverse(*rows);
  const AttentionInput other = upload_heads(heads);
  KvLayer first_layer = cache_;
  first_layer.first_page = cache_.turbo.pool;
  first_layer.turbo.first_tile = first_layer.turbo.first_strip = 0;
  first_layer.turbo.spills.reset();
  backend_.begin_step(batch_);
  backend_.rotate_and_store(input, cache_);
  backend_.rotate_and_store(other, first_layer);
  backend_.rotate_and_store(sharing, cache_);
  return sharing.queries;
}

Values PagedLayer::attend_exactly(const RowRange& range) const {
  const int size = shape_.layout.head_size;
  const Position end = range.first + range.rows;
  Heads heads;
  for (Position position = 0; position < end; ++position) append_row(range, position, heads);
  prepare_heads(heads.queries, query_width(), size, weights_.query_norm, kQueryEpsilon,
                heads.angles, shape_.pairs);
  prepare_heads(heads.keys, key_width(), size, weights_.key_norm, kKeyEpsilon, heads.angles,
                shape_.pairs);
  prepare_heads(heads.values, key_width(), size, weights_.value_norm, kValueEpsilon, {}, {});

  const Position first_joined = range.first + range.first_joined;
  const Position joined_end = shape_.sees_joined_rows ? first_joined + range.joined_rows : 0;
  Values outputs;
  for (Position position = range.first; position < end; ++position) {
    const Position first = shape_.window > 0 ? std::max(0, position + 1 - shape_.window) : 0;
    const Position last = position >= first_joined ? std::max(position, joined_end - 1) : position;
    for (int head = 0; head < query_width() / size; ++head) {
      const float* query = &heads.queries[position * query_width() + head * size];
      double total = shape_.has_sinks ? std::exp(weights_.sinks[head]) : 0;
      std::vector<double> sums(size);
      for (Position seen = first; seen <= last; ++seen) {
        const int at = seen * key_width() + head / shape_.group * size;
        const double weight = std::exp(
            std::inner_product(query, query + size, &heads.keys[at], 0.0) / std::sqrt(size));
        total += weight;
        for (int k = 0; k < size; ++k) sums[k] += weight * heads.values[at + k];
      }
      for (const double sum : sums) outputs.push_back(static_cast<float>(sum / total));
    }
  }
  return outputs;
}

void PagedLayer::store(const std::vector<RowRange>& step) {
  start(step);
  backend_.finish();
}

Values PagedLayer::attend(const std::vector<RowRange>& step, const Values& gates) {
  int rows = 0;
  for (const RowRange& range : step) rows += range.rows;
  const Rows output = allocate_rows(backend_, rows, query_width());
  std::optional<Rows> gate_rows;
  if (!gates.empty()) gate_rows = upload_rows(backend_, gates, query_width());
  backend_.attend(start(step), cache_, output, gate_rows);
  backend_.finish();
  return download_rows(backend_, output);
}

}  // namespace ternd::checks
