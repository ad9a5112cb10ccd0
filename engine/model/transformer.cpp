#include "engine/model/transformer.h"

#include <algorithm>
#include <array>

#include "engine/model/rope.h"

namespace ternd {

template <typename Allocate>
Transformer::Activations Transformer::lay_out(const ModelConfig& config, const Allocate& allocate) {
  const auto rows = [&](int width, int count = kStepTokens) {
    return Rows{allocate(int64_t{sizeof(float)} * count * width), count, width};
  };
  return {
      .residual = rows(config.width),
      .output_residual = rows(config.width),
      .angles = rows(config.rope.dimensions),
      .queries = rows(config.query_width()),
      .keys = rows(config.kv_width()),
      .values = rows(config.kv_width()),
      .attended = rows(config.query_width()),
      .hidden = rows(config.feed_forward),
      .logits = rows(config.vocabulary, kLogitRows),
  };
}

int64_t Transformer::scratch_bytes(const ModelConfig& config) {
  int64_t total = 0;
  lay_out(config, [&](int64_t bytes) {
    total += bytes;
    return Buffer{};
  });
  return total;
}

Transformer::Transformer(const ModelConfig& config, Weights weights, const KvLayer& cache,
                         Backend& backend)
    : rope_(config.rope),
      weights_(std::move(weights)),
      cache_(cache),
      backend_(backend),
      scratch_(lay_out(config, [&](int64_t bytes) { return backend.allocate(bytes); })) {}

void Transformer::forward(const Batch& batch, std::span<const SampleRequest> samples,
                          std::span<SampledToken> results) {
  const int rows = static_cast<int>(batch.tokens.size());
  const int outputs = static_cast<int>(batch.output_rows.size());
  const Rows residual = scratch_.residual.slice(0, rows);
  const Rows queries = scratch_.queries.slice(0, rows);
  const Rows attended = scratch_.attended.slice(0, rows);

  backend_.begin_step(batch);
  backend_.embed(weights_.embedding, residual);
  backend_.compute_angles(weights_.rope_frequencies, rope_magnitude(rope_),
                          scratch_.angles.slice(0, rows));
  KvLayer cache = cache_;
  for (const LayerWeights& layer : std::span(weights_.layers).first(weights_.layers.size() - 1)) {
    store_keys(layer.attention, cache, residual);
    backend_.attend(queries, cache, attended);
    finish_layer(layer, attended, residual);
    cache.first_page = cache.first_page.at(cache.layout.bytes());
  }

  // Of the last layer, later tokens need only the keys and values. The rest is for output rows.
  const LayerWeights& last = weights_.layers.back();
  store_keys(last.attention, cache, residual);
  if (outputs == 0) return;
  backend_.attend(queries, cache, attended);
  const Rows output_attended = queries.slice(0, outputs);
  const Rows output_residual = scratch_.output_residual.slice(0, outputs);
  backend_.gather_output_rows(attended, output_attended);
  backend_.gather_output_rows(residual, output_residual);
  finish_layer(last, output_attended, output_residual);
  sample(output_residual, samples, results);
}

// Leaves the rotated queries in their scratch rows.
void Transformer::store_keys(const AttentionWeights& weights, const KvLayer& cache, Rows residual) {
  const AttentionInput input{
      .queries = scratch_.queries.slice(0, residual.count),
      .keys = scratch_.keys.slice(0, residual.count),
      .values = scratch_.values.slice(0, residual.count),
      .query_norm = weights.query_norm,
      .key_norm = weights.key_norm,
      .rotation = {scratch_.angles.slice(0, residual.count), rope_.pairs_adjacent},
  };
  backend_.multiply({residual, weights.norm},
                    std::array{weights.query.into(input.queries), weights.key.into(input.keys),
                               weights.value.into(input.values)});
  backend_.rotate_and_store(input, cache);
}

void Transformer::finish_layer(const LayerWeights& weights, Rows attended, Rows residual) {
  backend_.multiply({attended}, std::array{weights.attention.output.added_to(residual)});
  const FeedForwardWeights& feed_forward = weights.feed_forward;
  const Rows hidden = scratch_.hidden.slice(0, residual.count);
  backend_.multiply_gated({residual, feed_forward.norm}, feed_forward.gate, feed_forward.up,
                          hidden);
  backend_.multiply({hidden}, std::array{feed_forward.down.added_to(residual)});
}

void Transformer::sample(Rows residual, std::span<const SampleRequest> samples,
                         std::span<SampledToken> results) {
  for (int first = 0; first < residual.count; first += kLogitRows) {
    const int count = std::min(kLogitRows, residual.count - first);
    const Rows logits = scratch_.logits.slice(0, count);
    backend_.multiply({residual.slice(first, count), weights_.output_norm},
                      std::array{weights_.head.into(logits)});
    backend_.sample(logits, samples.subspan(first, count), results.subspan(first, count));
  }
}

}  // namespace ternd
