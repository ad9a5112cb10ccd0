#include "kernels/reference/turbo_attention.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "kernels/reference/product.h"
#include "kernels/reference/turbo_codec.h"

namespace ternd::turbo {
namespace {

// The query's product with the bias that was taken out of the key at `position`.
float bias_score(const Query& query, const BiasAngles& bias, Position position) {
  const float* page = bias.pages + int64_t{position / kPageTokens} * bias.width;
  const float* slot = bias.slots + position % kPageTokens;
  const float* products = query.bias_products;
  float score = query.unturned_bias_product;
  for (int k = 0; k < bias.width; k += 2) {
    const float real = products[k] * page[k] - products[k + 1] * page[k + 1];
    const float imaginary = products[k] * page[k + 1] + products[k + 1] * page[k];
    const bool is_exact = k >= bias.first_exact && k < bias.end_exact;
    score +=
        is_exact ? real * slot[k * kPageTokens] + imaginary * slot[(k + 1) * kPageTokens] : real;
  }
  return score;
}

void add_tile(const Span& span, const Query& query, const Tile& tile,
              reference::RunningSoftmax& softmax) {
  const int visible = std::min(tile.tokens, query.last_seen + 1 - tile.first);
  const int hidden = std::max(0, query.first_seen - tile.first);
  if (hidden >= visible) return;
  const size_t size = span.head_size;
  int levels[kPageTokens][kMaxHeadSize];
  float weights[kPageTokens] = {};
  for (int slot = hidden; slot < visible; ++slot) {
    const float scale =
        read_token(Side::kKeys, tile.key_bits, tile.keys, slot, {levels[slot], size});
    const int dot = std::inner_product(query.integers, query.integers + size, levels[slot], 0);
    const float bias = std::signbit(scale) ? 0 : bias_score(query, span.bias, tile.first + slot);
    weights[slot] = static_cast<float>(dot) * (std::abs(scale) * query.scale) + bias;
  }
  const float maximum = *std::max_element(weights + hidden, weights + visible);
  float total = 0;
  for (int slot = hidden; slot < visible; ++slot) {
    weights[slot] = std::exp(weights[slot] - maximum);
    total += weights[slot];
    weights[slot] *=
        read_token(Side::kValues, tile.value_bits, tile.values, slot, {levels[slot], size});
  }
  int8_t integers[kPageTokens];
  const float scale = reference::quantize_group(std::span(weights, visible), integers);
  float output[kMaxHeadSize];
  for (size_t k = 0; k < size; ++k) {
    int sum = 0;
    for (int slot = hidden; slot < visible; ++slot) sum += integers[slot] * levels[slot][k];
    output[k] = static_cast<float>(sum) * scale;
  }
  softmax.merge(maximum, total, output);
}

}  // namespace

void attend(const Span& span, const PartialAttention& result) {
  for (int q = 0; q < span.query_count; ++q) {
    reference::RunningSoftmax softmax(
        std::span(result.outputs + q * span.head_size, span.head_size));
    for (int t = 0; t < span.tile_count; ++t)
      add_tile(span, span.queries[q], span.tiles[t], softmax);
    result.maxima[q] = softmax.maximum();
    result.totals[q] = softmax.total();
  }
}

}  // namespace ternd::turbo
