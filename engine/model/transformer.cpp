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
  const StateLayout& delta_net = config.delta_net;
  const int recurrent_width = delta_net.value_heads * kDeltaHeadSize;
  return {
      .residual = rows(config.width),
      .angles = rows(config.rope.dimensions),
      .queries = rows(config.query_width()),
      .keys = rows(config.kv_width()),
      .values = rows(config.kv_width()),
      .attention_gates = rows(config.is_hybrid ? config.query_width() : 0),
      .attended = rows(config.query_width()),
      .mixed = rows(delta_net.mixed_heads() * kDeltaHeadSize),
      .recurrent_gates = rows(recurrent_width),
      .alphas = rows(delta_net.value_heads),
      .betas = rows(delta_net.value_heads),
      .recalled = rows(recurrent_width),
      .hidden = rows(config.feed_forward + config.experts.shared_feed_forward),
      .router_logits = rows(config.experts.count),
      .shared_gates = rows(1),
      .output_residual = rows(config.width),
      .output_result = rows(std::max(config.query_width(), recurrent_width)),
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

Transformer::Transformer(const ModelConfig& config, Weights weights, std::vector<KvLayer> caches,
                         const StateLayer& first_state, Backend& backend)
    : rope_(config.rope),
      weights_(std::move(weights)),
      caches_(std::move(caches)),
      first_state_(first_state),
      backend_(backend),
      scratch_(lay_out(config, [&](int64_t bytes) { return backend.allocate(bytes); })) {}

void Transformer::forward(const Batch& batch, std::span<const SampleRequest> samples,
                          std::span<SampledToken> results) {
  const int rows = static_cast<int>(batch.tokens.size());
  const int outputs = static_cast<int>(batch.output_rows.size());
  const Rows residual = scratch_.residual.slice(0, rows);

  backend_.begin_step(batch);
  backend_.embed(weights_.embedding, residual);
  backend_.compute_angles(weights_.rope_frequencies, rope_magnitude(rope_),
                          scratch_.angles.slice(0, rows));
  Cursor cursor{caches_.data(), first_state_};
  for (const LayerWeights& layer : std::span(weights_.layers).first(weights_.layers.size() - 1)) {
    finish_layer(layer, mix(layer, residual, cursor, true), residual);
  }

  // Of the last layer, later tokens need only what it stores. The rest is for output rows.
  const Rows result = mix(weights_.layers.back(), residual, cursor, outputs > 0);
  if (outputs == 0) return;
  const Rows output_result{scratch_.output_result.buffer, outputs, result.width};
  const Rows output_residual = scratch_.output_residual.slice(0, outputs);
  backend_.gather_output_rows(result, output_result);
  backend_.gather_output_rows(residual, output_residual);
  finish_layer(weights_.layers.back(), output_result, output_residual);
  sample(output_residual, samples, results);
}

Rows Transformer::mix(const LayerWeights& layer, Rows residual, Cursor& cursor, bool needs_result) {
  const ProductInput input{residual, layer.mixer_norm};
  if (const auto* weights = std::get_if<AttentionWeights>(&layer.mixer)) {
    return attend(*weights, input, *cursor.cache++, needs_result);
  }
  const Rows result = recur(std::get<RecurrentWeights>(layer.mixer), input, cursor.state);
  cursor.state.first_block += cursor.state.layout.blocks();
  return result;
}

Rows Transformer::attend(const AttentionWeights& weights, const ProductInput& input, KvLayer& cache,
                         bool needs_result) {
  const int rows = input.rows.count;
  const AttentionInput heads{
      .queries = scratch_.queries.slice(0, rows),
      .keys = scratch_.keys.slice(0, rows),
      .values = scratch_.values.slice(0, rows),
      .query_norm = weights.query_norm,
      .key_norm = weights.key_norm,
      .rotation = {scratch_.angles.slice(0, rows), rope_.pairs_adjacent},
  };
  const Rows gates = scratch_.attention_gates.slice(0, rows);
  const Rows attended = scratch_.attended.slice(0, rows);
  const std::array products{weights.query.into(heads.queries), weights.key.into(heads.keys),
                            weights.value.into(heads.values),
                            weights.gate.value_or(Linear{}).into(gates)};
  backend_.multiply(input, std::span(products).first(weights.gate ? 4 : 3));
  if (observer_) observer_(heads, cache);
  backend_.rotate_and_store(heads, cache);
  if (needs_result) {
    backend_.attend(heads.queries, cache, attended);
    if (weights.gate) backend_.gate_with_sigmoid(attended, gates);
  }
  return attended;
}

Rows Transformer::recur(const RecurrentWeights& weights, const ProductInput& input,
                        const StateLayer& state) {
  const int rows = input.rows.count;
  const DeltaNetInput heads{
      .mixed = scratch_.mixed.slice(0, rows),
      .gates = scratch_.recurrent_gates.slice(0, rows),
      .alphas = scratch_.alphas.slice(0, rows),
      .betas = scratch_.betas.slice(0, rows),
  };
  const Rows recalled = scratch_.recalled.slice(0, rows);
  backend_.multiply(input,
                    std::array{weights.mixed.into(heads.mixed), weights.gate.into(heads.gates),
                               weights.alpha.into(heads.alphas), weights.beta.into(heads.betas)});
  backend_.delta_net(heads, weights.delta_net, state, recalled);
  return recalled;
}

void Transformer::finish_layer(const LayerWeights& layer, Rows mixer_result, Rows residual) {
  backend_.multiply({mixer_result}, std::array{layer.mixer_output.added_to(residual)});

  // Whatever reads the residual comes before anything is added to it.
  const ProductInput input{residual, layer.feed_forward_norm};
  const Rows hidden = scratch_.hidden.slice(0, residual.count);
  if (layer.dense) backend_.multiply_gated(input, layer.dense->gate, layer.dense->up, hidden);
  if (const std::optional<MixtureWeights>& mixture = layer.mixture) {
    const Rows logits = scratch_.router_logits.slice(0, residual.count);
    const Rows shared_gates = scratch_.shared_gates.slice(0, residual.count);
    const std::array products{mixture->router.into(logits),
                              mixture->shared_gate.value_or(Linear{}).into(shared_gates)};
    backend_.multiply(input, std::span(products).first(mixture->shared_gate ? 2 : 1));
    if (mixture->shared_gate) backend_.gate_with_sigmoid(hidden, shared_gates);
    backend_.add_experts(input, mixture->experts, logits, residual);
  }
  if (layer.dense) backend_.multiply({hidden}, std::array{layer.dense->down.added_to(residual)});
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
