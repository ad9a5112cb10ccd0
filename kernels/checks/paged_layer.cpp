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

// Between 1 / 2 and 2.
Values random_factors(int count, uint32_t seed) {
  Values factors = random_values(count, seed);
  for (float& factor : factors) factor = std::exp2(factor);
  return factors;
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
  int count = 0;
  for (const int length : lengths) count += divide_up(length, kPageTokens) + 1 + tail_pages;
  const auto first = static_cast<PageId>(divide_up(shape_.unused_bytes, stride));
  std::vector<PageId> ids(count);
  std::iota(ids.begin(), ids.end(), first);
  std::shuffle(ids.begin(), ids.end(), std::mt19937());
  auto next = ids.begin();
  for (const int length : lengths) {
    const auto precise = next + divide_up(length, kPageTokens);
    const auto end = precise + 1 + tail_pages;
    sequences_.push_back({{next, precise}, {precise, end}});
    next = end;
  }

  const Buffer pool = backend_.allocate((first + count) * stride);
  backend_.upload(pool.at(first * stride),
                  Values(count * stride / sizeof(float), std::bit_cast<float>(0xffffffff)));
  if (first > count) wrapped_.resize((count + 1) * stride / sizeof(float));
  cache_ = {pool.at(layout.bytes()), stride, layout, {.pool = pool, .first_tile = layout.tiles()}};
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
    query_norm_ = {upload_values(backend_, random_values(size, 4, 2)), 1e-2F};
    key_norm_ = {upload_values(backend_, random_factors(size, 5)), 1e-1F};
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

Rows PagedLayer::start(const std::vector<RowRange>& step) {
  backend_.upload(cache_.turbo.pool, wrapped_);
  batch_.clear();
  Heads heads;
  for (const RowRange& range : step) {
    const Sequence& sequence = sequences_[range.sequence];
    const std::span precise(sequence.precise_pages);
    batch_.add_run(range.first, std::vector<Token>(range.rows), sequence.pages, 0);
    batch_.add_precise_pages(precise.first(1), precise.subspan(1));
    for (int row = 0; row < range.rows; ++row) append_row(range, range.first + row, heads);
  }
  AttentionInput input{upload_rows(backend_, heads.queries, query_width()),
                       upload_rows(backend_, heads.keys, key_width()),
                       upload_rows(backend_, heads.values, key_width()), query_norm_, key_norm_};
  if (shape_.pairs.count > 0) {
    input.rotation = {upload_rows(backend_, heads.angles, 2 * shape_.pairs.count),
                      shape_.pairs.adjacent};
  }
  backend_.begin_step(batch_);
  backend_.rotate_and_store(input, cache_);
  return input.queries;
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
