#include "engine/model/transformer.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <numbers>

#include "engine/model/calibration/turbo_constants.h"
#include "engine/model/row_allocator.h"

namespace ternd {
namespace {

using enum TensorRole;

// A mixture of experts needs rows of its own only where its sum is normalised.
int expert_sum_width(const ModelSpec& model) {
  return model.layers.front().has_post_norms && model.experts().count > 0 ? model.width : 0;
}

DeltaNetWeights delta_net_weights(const WeightsByRole& weights) {
  return {weights[kConvolution].values, weights[kDecayRates].values, weights[kDecayBiases].values,
          weights[kDeltaNorm].norm()};
}

DeltaNetRecord record_from(const DeltaNetRecord& record, int first) {
  const int rows = record.mixed.count - first;
  return {record.mixed.slice(first, rows), record.alphas.slice(first, rows),
          record.betas.slice(first, rows)};
}

}  // namespace

template <typename Allocate>
Transformer::Activations Transformer::lay_out(const ModelSpec& model, const Stage& stage,
                                              int step_tokens, int verified_rows,
                                              const Allocate& allocate) {
  int queries = 0, keys = 0, gates = 0, mixed_heads = 0, value_heads = 0, hidden = 0;
  for (const LayerSpec& layer : model.layers) {
    hidden = std::max(hidden, layer.feed_forward.width);
    if (const AttentionSpec* attention = layer.attention()) {
      queries = std::max(queries, attention->query_width());
      keys = std::max(keys, attention->kv_width());
      gates = std::max(gates, attention->is_gated ? attention->query_width() : 0);
    } else {
      mixed_heads = std::max(mixed_heads, layer.delta_net()->mixed_heads());
      value_heads = std::max(value_heads, layer.delta_net()->value_heads);
    }
  }
  std::vector<DeltaNetRecord> records(stage.layers);
  std::vector<Rows> spills(stage.layers);
  for (int index = 0; index < stage.layers; ++index) {
    const LayerSpec& layer = model.layers[stage.first_layer + index];
    if (const AttentionSpec* reader = layer.attention(); reader != nullptr && reader->cache_layer) {
      Rows& room = spills.at(*reader->cache_layer - stage.first_layer);
      const int64_t bytes = KvLayout{reader->kv_heads, reader->head_size}.most_spill_bytes(2);
      if (room.count == 0)
        room = allocate(step_tokens / 2, static_cast<int>(bytes / sizeof(float)));
    }
    const DeltaNetSpec* heads = layer.delta_net();
    if (heads == nullptr) continue;
    records[index] = {.mixed = allocate(verified_rows, heads->mixed_heads() * kDeltaHeadSize),
                      .alphas = allocate(verified_rows, heads->value_heads),
                      .betas = allocate(verified_rows, heads->value_heads)};
  }
  const auto rows = [&](int width) { return allocate(step_tokens, width); };
  return {
      .residual = rows(model.width),
      .angles = rows(model.rope.dimensions),
      .window_angles = rows(model.window_rope ? model.window_rope->dimensions : 0),
      .queries = rows(queries),
      .keys = rows(keys),
      .values = rows(keys),
      .attention_gates = rows(gates),
      .attended = rows(queries),
      .mixed = rows(mixed_heads * kDeltaHeadSize),
      .recurrent_gates = rows(value_heads * kDeltaHeadSize),
      .alphas = rows(value_heads),
      .betas = rows(value_heads),
      .recalled = rows(value_heads * kDeltaHeadSize),
      .hidden = rows(hidden),
      .router_logits = rows(model.experts().count),
      .shared_gates = rows(1),
      .update = rows(model.layers.front().has_post_norms ? model.width : 0),
      .expert_sums = rows(expert_sum_width(model)),
      .layer_inputs = rows(model.layer_input_width * model.layer_count()),
      .spare_layer_inputs = rows(model.layer_input_width * model.layer_count()),
      .layer_input_gates = rows(model.layer_input_width),
      .output_residual = rows(model.width),
      .output_result = rows(std::max(queries, value_heads * kDeltaHeadSize)),
      .logits = allocate(kLogitRows, stage.device == kMainDevice ? model.vocabulary : 0),
      .records = std::move(records),
      .spills = std::move(spills),
  };
}

int Transformer::most_verified_rows(const ModelSpec& model, int step_tokens) {
  // Enough for eight sequences with seven guesses each, or for two with the longest drafts.
  constexpr int kRecordedRows = 2 * (kMaxDraftTokens + 1);
  return model.recurrent_layers() > 0 ? kRecordedRows : step_tokens;
}

int64_t Transformer::scratch_bytes(const ModelSpec& model, const Stage& stage, int step_tokens,
                                   int verified_rows) {
  RowCounter counter;
  lay_out(model, stage, step_tokens, verified_rows, std::ref(counter));
  return counter.bytes;
}

int64_t Transformer::remote_expert_scratch_bytes(const ModelSpec& model, int step_tokens) {
  return Rows{{}, step_tokens, model.width + model.experts().count + expert_sum_width(model)}
      .bytes();
}

Transformer::Transformer(const ModelSpec& model, const Weights& weights, const Site& site)
    : embedding_scale_(model.embedding_scale),
      logit_cap_(model.logit_cap),
      stage_(site.stage),
      outer_(weights.outer),
      backend_(site.backend),
      expert_backend_(site.expert_backend),
      scratch_(
          lay_out(model, stage_, site.step_tokens, site.verified_rows, RowAllocator{backend_})) {
  if (const Weight& copy = weights.layers.front()[kEmbedding];
      stage_.first_layer == 0 && copy.matrix.rows > 0) {
    outer_[kEmbedding] = copy;
  }
  if (expert_backend_ != nullptr) {
    remote_residual_ = RowAllocator{*expert_backend_}(site.step_tokens, model.width);
    remote_logits_ = RowAllocator{*expert_backend_}(site.step_tokens, model.experts().count);
    remote_sums_ = RowAllocator{*expert_backend_}(site.step_tokens, expert_sum_width(model));
  }
  add_rope(model.rope, weights.rope_frequencies, scratch_.angles);
  if (model.window_rope) {
    add_rope(*model.window_rope, weights.window_rope_frequencies, scratch_.window_angles);
  }
  for (int index = stage_.first_layer; index < stage_.end_layer(); ++index) {
    Layer layer{.index = index,
                .spec = model.layers[index],
                .weights = weights.layers[index],
                .record = scratch_.records[layers_.size()]};
    if (const DeltaNetSpec* heads = layer.spec.delta_net()) {
      layer.state = site.state[index].state_layer(site.pool, *heads);
    } else {
      set_up_attention(layer, weights, site);
    }
    layers_.push_back(layer);
  }
}

void Transformer::add_rope(const RopeConfig& config, std::span<const float> frequencies,
                           Rows angles) {
  RopeFrequencies uploaded{upload_new(frequencies, backend_), {}, rope_magnitude(config)};
  if (config.follows_grids()) uploaded.axes = upload_new(rope_axes(config), backend_);
  ropes_.push_back({config, uploaded, angles});
}

void Transformer::set_up_attention(Layer& layer, const Weights& weights, const Site& site) {
  const AttentionSpec& spec = *layer.spec.attention();
  layer.rope = spec.window > 0 ? static_cast<int>(ropes_.size()) - 1 : 0;
  if (spec.cache_layer) return;
  if (spec.has_value_norm && !value_norm_) {
    value_norm_ = {upload_new(std::vector<float>(kMaxHeadSize, 1), backend_),
                   layer.weights[kKeyNorm].epsilon};
  }
  KvLayer& cache = layer.cache = site.state[layer.index].kv_layer(site.pool);
  cache.rule = {spec.window, spec.joins_media};
  if (spec.has_sinks) cache.rule.sinks = layer.weights[kSinks].values;
  if (!cache.layout.is_turbo()) return;

  Rope& rope = ropes_[layer.rope];
  if (!rope.bias_angles) {
    rope.bias_angles = upload_bias_angles(
        rope.config, layer.rope > 0 ? weights.window_rope_frequencies : weights.rope_frequencies,
        site.context, backend_);
  }
  add_neutral_constants(cache, *rope.bias_angles, backend_);
  const Rows spills = scratch_.spills[layer.index - stage_.first_layer];
  if (spills.count > 0) cache.turbo.spills = spills.buffer;
}

Rows Transformer::residual_of(const Batch& batch) const {
  return scratch_.residual.slice(0, static_cast<int>(batch.tokens.size()));
}

Rows Transformer::begin(const Batch& batch, int rows_before, int tentative_before) {
  rows_before_ = rows_before;
  tentative_before_ = tentative_before;
  const Rows residual = residual_of(batch);
  backend_.begin_step(batch);
  for (const Rope& rope : ropes_) {
    backend_.compute_angles(rope.frequencies, rope.angles.slice(0, residual.count));
  }
  return residual;
}

void Transformer::embed(Rows residual) {
  backend_.embed(outer_[kEmbedding].matrix, residual);
  if (embedding_scale_ == 1) return;
  backend_.add_rows(std::array{ProductInput{residual}}, embedding_scale_, residual);
}

Rows Transformer::layer_inputs(const Batch& batch) const {
  return scratch_.layer_inputs.slice(0, static_cast<int>(batch.tokens.size()));
}

// Each layer's is (norm(projection * x / sqrt(width)) + sqrt(its size) * the token's) / sqrt(2).
// A norm undoes the first division, but for its epsilon.
void Transformer::make_layer_inputs(Rows residual) {
  const int size = scratch_.layer_input_gates.width;
  if (size == 0) return;
  const Rows projected = scratch_.layer_inputs.slice(0, residual.count);
  const Rows looked_up = scratch_.spare_layer_inputs.slice(0, residual.count);
  backend_.multiply({residual}, std::array{outer_[kLayerInputProjection].into(projected)});
  backend_.embed(outer_[kLayerInputTable].matrix, looked_up);
  backend_.add_rows(std::array{ProductInput{looked_up}}, std::sqrt(static_cast<float>(size)),
                    looked_up);
  Norm norm = outer_[kLayerInputNorm].norm();
  norm.epsilon *= static_cast<float>(residual.width);
  const int count = residual.count * (projected.width / size);
  const ProductInput parts[] = {{rows_in(projected, count, size), norm},
                                {rows_in(looked_up, count, size)}};
  backend_.add_rows(parts, 1 / std::numbers::sqrt2_v<float>, parts[0].rows);
}

void Transformer::run_whole_layers(const Batch& batch, int first, int end, ResidualReader* reader) {
  const Rows residual = residual_of(batch);
  for (int index = first; index < end; ++index) {
    if (reader != nullptr) reader->read_residual(index, rows_before_, residual, backend_);
    Layer& layer = layers_[index - stage_.first_layer];
    finish_layer(layer, mix(layer, residual, true), residual, layer_inputs(batch));
  }
}

Rows Transformer::run_layers(const Batch& batch, ResidualReader* reader) {
  const int outputs = static_cast<int>(batch.output_rows.size());
  const Rows residual = residual_of(batch);
  const Rows output_residual = scratch_.output_residual.slice(0, outputs);

  const bool trims_last_layer = reader == nullptr && stage_.layers > 0;
  run_whole_layers(batch, stage_.first_layer, stage_.end_layer() - (trims_last_layer ? 1 : 0),
                   reader);
  backend_.gather_output_rows(residual, output_residual);
  if (reader != nullptr)
    reader->read_residual(stage_.end_layer(), rows_before_, residual, backend_);
  if (!trims_last_layer) return output_residual;

  // Later tokens need only the state that the last layer stores, so the rest of that layer is
  // computed for the output rows alone.
  const Rows result = mix(layers_.back(), residual, outputs > 0);
  if (outputs > 0) {
    const Rows output_result = rows_in(scratch_.output_result, outputs, result.width);
    backend_.gather_output_rows(result, output_result);
    const Rows output_inputs = scratch_.spare_layer_inputs.slice(0, outputs);
    if (output_inputs.width > 0) backend_.gather_output_rows(layer_inputs(batch), output_inputs);
    finish_layer(layers_.back(), output_result, output_residual, output_inputs);
  }
  return output_residual;
}

void Transformer::replay(const Batch& accepted) {
  backend_.begin_step(accepted);
  const int rows = static_cast<int>(accepted.tokens.size());
  for (const Layer& layer : layers_) {
    if (!layer.spec.delta_net()) continue;
    const DeltaNetInput input{.mixed = layer.record.mixed.slice(0, rows),
                              .alphas = layer.record.alphas.slice(0, rows),
                              .betas = layer.record.betas.slice(0, rows)};
    backend_.delta_net(input, delta_net_weights(layer.weights), layer.state, std::nullopt);
  }
}

Rows Transformer::mix(Layer& layer, Rows residual, bool needs_result) {
  const ProductInput input{residual, layer.weights[kMixerNorm].norm()};
  return layer.spec.attention() ? attend(layer, input, needs_result) : recur(layer, input);
}

Rows Transformer::attend(Layer& layer, const ProductInput& input, bool needs_result) {
  const AttentionSpec& spec = *layer.spec.attention();
  const WeightsByRole& weights = layer.weights;
  const int rows = input.rows.count;
  const int stored_rows = spec.cache_layer ? 0 : rows;
  const Rope& rope = ropes_[layer.rope];
  const AttentionInput heads{
      .queries = rows_in(scratch_.queries, rows, spec.query_width()),
      .keys = rows_in(scratch_.keys, stored_rows, spec.kv_width()),
      .values = rows_in(scratch_.values, stored_rows, spec.kv_width()),
      .query_norm = spec.has_head_norms ? std::optional(weights[kQueryNorm].norm()) : std::nullopt,
      .key_norm = spec.has_head_norms && !spec.cache_layer ? std::optional(weights[kKeyNorm].norm())
                                                           : std::nullopt,
      .rotation = {rope.angles.slice(0, rows), rope.config.pairs_adjacent},
      .value_norm = value_norm_,
  };
  const Rows gates = rows_in(scratch_.attention_gates, rows, spec.query_width());
  const Rows attended = rows_in(scratch_.attended, rows, spec.query_width());
  if (spec.cache_layer && !needs_result) return attended;

  // A layer that has no matrix for its values takes its keys, before their norm and rotation.
  const std::array products{weights[kQuery].into(heads.queries), weights[kKey].into(heads.keys),
                            weights[kValue].into(heads.values),
                            weights[kAttentionGate].into(gates)};
  const bool copies_keys = !spec.cache_layer && weights[kValue].matrix.rows == 0;
  size_t count = spec.is_gated && needs_result ? 4 : 3;
  if (spec.cache_layer) count = 1;
  if (copies_keys) count = 2;
  backend_.multiply(input, std::span(products).first(count));
  if (copies_keys) backend_.copy(heads.keys.buffer, heads.values.buffer, heads.keys.bytes());

  KvLayer& cache = layers_[spec.cache_layer.value_or(layer.index) - stage_.first_layer].cache;
  if (heads_hook_ && !spec.cache_layer) heads_hook_(heads, cache, backend_);
  backend_.rotate_and_store(heads, cache);
  if (needs_result) {
    backend_.attend(heads.queries, cache, attended,
                    spec.is_gated ? std::optional(gates) : std::nullopt);
  }
  return attended;
}

Rows Transformer::recur(const Layer& layer, const ProductInput& input) {
  const DeltaNetSpec& spec = *layer.spec.delta_net();
  const WeightsByRole& weights = layer.weights;
  const int rows = input.rows.count;
  const DeltaNetInput heads{
      .mixed = rows_in(scratch_.mixed, rows, spec.mixed_heads() * kDeltaHeadSize),
      .gates = rows_in(scratch_.recurrent_gates, rows, spec.value_heads * kDeltaHeadSize),
      .alphas = rows_in(scratch_.alphas, rows, spec.value_heads),
      .betas = rows_in(scratch_.betas, rows, spec.value_heads),
      .record = record_from(layer.record, tentative_before_),
  };
  const Rows recalled = rows_in(scratch_.recalled, rows, heads.gates.width);
  backend_.multiply(
      input,
      std::array{weights[kDeltaMixed].into(heads.mixed), weights[kDeltaGate].into(heads.gates),
                 weights[kDeltaAlpha].into(heads.alphas), weights[kDeltaBeta].into(heads.betas)});
  backend_.delta_net(heads, delta_net_weights(weights), layer.state, recalled);
  return recalled;
}

// The step's own residual rows are free by now.
Rows Transformer::pool(Rows residual) {
  const ProductInput input{residual, outer_[kOutputNorm].norm()};
  const int scores = outer_[kScores].matrix.rows;
  const Rows results =
      rows_in(scratch_.residual, residual.count, scores > 0 ? scores : residual.width);
  if (scores > 0) {
    backend_.multiply(input, std::array{outer_[kScores].into(results)});
  } else {
    backend_.concatenate(std::array{input}, results);
  }
  return results;
}

void Transformer::sample(Rows residual, std::span<const SampleRequest> samples,
                         std::span<SampledToken> results) {
  for (int first = 0; first < residual.count; first += kLogitRows) {
    const int count = std::min(kLogitRows, residual.count - first);
    const Rows logits = scratch_.logits.slice(0, count);
    const ProductInput input{residual.slice(first, count), outer_[kOutputNorm].norm()};
    if (logits_hook_) {
      logits_hook_(input, first, logits);
    } else {
      backend_.multiply(input, std::array{outer_[kOutput].into(logits)});
    }
    if (logit_cap_ > 0) {
      const ValueMap cap{
          .activation = Activation::kTanh, .input_scale = 1 / logit_cap_, .scale = logit_cap_};
      backend_.map_values(logits, cap, logits);
    }
    backend_.sample(logits, samples.subspan(first, count), results.subspan(first, count));
  }
}

}  // namespace ternd
