#include "engine/model/transformer.h"

#include <algorithm>
#include <array>
#include <functional>

#include "engine/model/calibration/turbo_constants.h"
#include "engine/model/row_allocator.h"

namespace ternd {
namespace {

using enum TensorRole;

// The first `count` rows of a buffer, for a layer that may be narrower than the buffer is.
Rows rows_in(Rows buffer, int count, int width) { return {buffer.buffer, count, width}; }

DeltaNetWeights delta_net_weights(const WeightsByRole& weights) {
  return {weights[kConvolution].values, weights[kDecayRates].values, weights[kDecayBiases].values,
          weights[kDeltaNorm].norm()};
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
  for (int index = 0; index < stage.layers; ++index) {
    const DeltaNetSpec* heads = model.layers[stage.first_layer + index].delta_net();
    if (heads == nullptr) continue;
    records[index] = {.mixed = allocate(verified_rows, heads->mixed_heads() * kDeltaHeadSize),
                      .alphas = allocate(verified_rows, heads->value_heads),
                      .betas = allocate(verified_rows, heads->value_heads)};
  }
  const auto rows = [&](int width) { return allocate(step_tokens, width); };
  return {
      .residual = rows(model.width),
      .angles = rows(model.rope.dimensions),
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
      .output_residual = rows(model.width),
      .output_result = rows(std::max(queries, value_heads * kDeltaHeadSize)),
      .logits = allocate(kLogitRows, stage.device == kMainDevice ? model.vocabulary : 0),
      .records = std::move(records),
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
  return Rows{{}, step_tokens, model.width + model.experts().count}.bytes();
}

Transformer::Transformer(const ModelSpec& model, const Weights& weights, const Site& site)
    : rope_(model.rope),
      stage_(site.stage),
      outer_(weights.outer),
      backend_(site.backend),
      expert_backend_(site.expert_backend),
      rope_frequencies_(upload_new(weights.rope_frequencies, backend_)),
      scratch_(
          lay_out(model, stage_, site.step_tokens, site.verified_rows, RowAllocator{backend_})) {
  if (expert_backend_ != nullptr) {
    remote_residual_ = RowAllocator{*expert_backend_}(site.step_tokens, model.width);
    remote_logits_ = RowAllocator{*expert_backend_}(site.step_tokens, model.experts().count);
  }
  std::optional<KeyBias> angles;
  for (int index = stage_.first_layer; index < stage_.end_layer(); ++index) {
    const StatePart& part = site.state[index];
    Layer layer{.spec = model.layers[index],
                .weights = weights.layers[index],
                .record = scratch_.records[layers_.size()]};
    if (const auto* heads = layer.spec.delta_net())
      layer.state = part.state_layer(site.pool, *heads);
    if (layer.spec.attention()) layer.cache = part.kv_layer(site.pool);
    if (part.cache.is_turbo()) {
      if (!angles)
        angles = upload_bias_angles(rope_, weights.rope_frequencies, site.context, backend_);
      add_neutral_constants(layer.cache, *angles, backend_);
    }
    layers_.push_back(layer);
  }
}

Rows Transformer::residual_of(const Batch& batch) const {
  return scratch_.residual.slice(0, static_cast<int>(batch.tokens.size()));
}

Rows Transformer::begin(const Batch& batch) {
  const Rows residual = residual_of(batch);
  backend_.begin_step(batch);
  backend_.compute_angles({rope_frequencies_, {}, rope_magnitude(rope_)},
                          scratch_.angles.slice(0, residual.count));
  return residual;
}

void Transformer::run_whole_layers(const Batch& batch, int count, ResidualReader* reader) {
  const Rows residual = residual_of(batch);
  for (int index = 0; index < count; ++index) {
    if (reader != nullptr) reader->read_residual(stage_.first_layer + index, residual, backend_);
    finish_layer(layers_[index], mix(layers_[index], residual, true), residual);
  }
}

Rows Transformer::run_layers(const Batch& batch, ResidualReader* reader) {
  const int outputs = static_cast<int>(batch.output_rows.size());
  const Rows residual = residual_of(batch);
  const Rows output_residual = scratch_.output_residual.slice(0, outputs);

  const bool trims_last_layer = reader == nullptr && stage_.layers > 0;
  run_whole_layers(batch, stage_.layers - (trims_last_layer ? 1 : 0), reader);
  backend_.gather_output_rows(residual, output_residual);
  if (reader != nullptr) reader->read_residual(stage_.end_layer(), residual, backend_);
  if (!trims_last_layer) return output_residual;

  // Later tokens need only the state that the last layer stores, so the rest of that layer is
  // computed for the output rows alone.
  const Rows result = mix(layers_.back(), residual, outputs > 0);
  if (outputs > 0) {
    const Rows output_result = rows_in(scratch_.output_result, outputs, result.width);
    backend_.gather_output_rows(result, output_result);
    finish_layer(layers_.back(), output_result, output_residual);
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
  const AttentionInput heads{
      .queries = rows_in(scratch_.queries, rows, spec.query_width()),
      .keys = rows_in(scratch_.keys, rows, spec.kv_width()),
      .values = rows_in(scratch_.values, rows, spec.kv_width()),
      .query_norm = spec.has_head_norms ? std::optional(weights[kQueryNorm].norm()) : std::nullopt,
      .key_norm = spec.has_head_norms ? std::optional(weights[kKeyNorm].norm()) : std::nullopt,
      .rotation = {scratch_.angles.slice(0, rows), rope_.pairs_adjacent},
  };
  const Rows gates = rows_in(scratch_.attention_gates, rows, spec.query_width());
  const Rows attended = rows_in(scratch_.attended, rows, spec.query_width());
  const std::array products{weights[kQuery].into(heads.queries), weights[kKey].into(heads.keys),
                            weights[kValue].into(heads.values),
                            weights[kAttentionGate].into(gates)};
  backend_.multiply(input, std::span(products).first(spec.is_gated && needs_result ? 4 : 3));
  if (heads_hook_) heads_hook_(heads, layer.cache, backend_);
  backend_.rotate_and_store(heads, layer.cache);
  if (needs_result) {
    backend_.attend(heads.queries, layer.cache, attended,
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
      .record = layer.record,
  };
  const Rows recalled = rows_in(scratch_.recalled, rows, heads.gates.width);
  backend_.multiply(
      input,
      std::array{weights[kDeltaMixed].into(heads.mixed), weights[kDeltaGate].into(heads.gates),
                 weights[kDeltaAlpha].into(heads.alphas), weights[kDeltaBeta].into(heads.betas)});
  backend_.delta_net(heads, delta_net_weights(weights), layer.state, recalled);
  return recalled;
}

void Transformer::finish_layer(const Layer& layer, Rows mixer_result, Rows residual) {
  const FeedForwardSpec& spec = layer.spec.feed_forward;
  const WeightsByRole& weights = layer.weights;
  const Weight& mixer_output = weights[layer.spec.attention() ? kAttentionOutput : kDeltaOutput];
  backend_.multiply({mixer_result}, std::array{mixer_output.added_to(residual)});

  // Every product that reads the residual must come before anything is added to it.
  const bool has_dense = spec.width > 0;
  const bool has_experts = spec.experts.count > 0;
  const ProductInput input{residual, weights[kFeedForwardNorm].norm()};
  ProductInput hidden{rows_in(scratch_.hidden, residual.count, spec.width)};
  const Rows logits = rows_in(scratch_.router_logits, residual.count, spec.experts.count);
  std::array<Product, 2> routing;
  size_t routers = 0;
  if (has_experts) routing[routers++] = weights[kRouter].into(logits);
  if (has_experts && has_dense) {
    hidden.gates = scratch_.shared_gates.slice(0, residual.count);
    routing[routers++] = weights[kSharedRouter].into(*hidden.gates);
  }
  if (has_dense) {
    backend_.multiply_gated(input, weights[kGate].matrix, weights[kUp].matrix, Gating::kSilu,
                            hidden.rows, std::span(routing).first(routers));
  } else {
    backend_.multiply(input, std::span(routing).first(routers));
  }
  if (has_experts) add_experts(layer, input, logits);
  if (has_dense) backend_.multiply(hidden, std::array{weights[kDown].added_to(residual)});
}

void Transformer::add_experts(const Layer& layer, const ProductInput& input, Rows logits) {
  const WeightsByRole& weights = layer.weights;
  const ExpertsSpec& spec = layer.spec.feed_forward.experts;
  const Experts experts{weights[kExpertsGate].matrix, weights[kExpertsUp].matrix,
                        weights[kExpertsDown].matrix, spec.count, spec.used};
  if (!weights.remote_norm) return backend_.add_experts(input, experts, logits, input.rows);
  if (expert_backend_ == nullptr) return;
  const Rows residual = remote_residual_.slice(0, logits.count);
  const Rows remote_logits = rows_in(remote_logits_, logits.count, logits.width);
  transfer_.carry(backend_, input.rows, *expert_backend_, residual);
  transfer_.carry(backend_, logits, *expert_backend_, remote_logits);
  expert_backend_->add_experts({residual, weights.remote_norm}, experts, remote_logits, residual);
  transfer_.carry(*expert_backend_, residual, backend_, input.rows);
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
    backend_.multiply({residual.slice(first, count), outer_[kOutputNorm].norm()},
                      std::array{outer_[kOutput].into(logits)});
    backend_.sample(logits, samples.subspan(first, count), results.subspan(first, count));
  }
}

}  // namespace ternd
