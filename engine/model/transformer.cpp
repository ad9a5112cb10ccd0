#include "engine/model/transformer.h"

#include <algorithm>
#include <array>
#include <functional>

#include "engine/architectures/rope.h"
#include "engine/model/row_allocator.h"

namespace ternd {
namespace {

// Eight sequences with seven guesses each, or two with the most.
constexpr int kRecordedRows = 2 * (kMaxDraftTokens + 1);

}  // namespace

template <typename Allocate>
Transformer::Activations Transformer::lay_out(const ModelConfig& config, int step_tokens,
                                              int verified_rows, const Allocate& allocate) {
  const auto rows = [&](int width) { return allocate(step_tokens, width); };
  const StateLayout& delta_net = config.delta_net;
  const int recurrent_width = delta_net.value_heads * kDeltaHeadSize;
  const int mixed_width = delta_net.mixed_heads() * kDeltaHeadSize;
  std::vector<DeltaNetRecord> records(config.recurrent_layers());
  for (DeltaNetRecord& record : records) {
    record = {.mixed = allocate(verified_rows, mixed_width),
              .alphas = allocate(verified_rows, delta_net.value_heads),
              .betas = allocate(verified_rows, delta_net.value_heads)};
  }
  return {
      .residual = rows(config.width),
      .angles = rows(config.rope.dimensions),
      .queries = rows(config.query_width()),
      .keys = rows(config.kv_width()),
      .values = rows(config.kv_width()),
      .attention_gates = rows(config.is_hybrid ? config.query_width() : 0),
      .attended = rows(config.query_width()),
      .mixed = rows(mixed_width),
      .recurrent_gates = rows(recurrent_width),
      .alphas = rows(delta_net.value_heads),
      .betas = rows(delta_net.value_heads),
      .recalled = rows(recurrent_width),
      .hidden = rows(config.feed_forward + config.experts.shared_feed_forward),
      .router_logits = rows(config.experts.count),
      .shared_gates = rows(1),
      .output_residual = rows(config.width),
      .output_result = rows(std::max(config.query_width(), recurrent_width)),
      .logits = allocate(kLogitRows, config.vocabulary),
      .records = std::move(records),
  };
}

int Transformer::most_verified_rows(const ModelConfig& config, int step_tokens) {
  return config.recurrent_layers() > 0 ? kRecordedRows : step_tokens;
}

int64_t Transformer::scratch_bytes(const ModelConfig& config, int step_tokens, int verified_rows) {
  RowCounter counter;
  lay_out(config, step_tokens, verified_rows, std::ref(counter));
  return counter.bytes;
}

Transformer::Transformer(const ModelConfig& config, Weights weights, Site site)
    : rope_(config.rope),
      weights_(std::move(weights)),
      caches_(std::move(site.caches)),
      first_state_{site.pool.first, site.pool.page_bytes, 0, config.delta_net},
      backend_(site.backend),
      ram_experts_(site.ram_experts),
      rope_frequencies_(upload_new(weights_.rope_frequencies, backend_)),
      scratch_(lay_out(config, site.step_tokens, site.verified_rows, RowAllocator{backend_})) {}

Rows Transformer::residual_of(const Batch& batch) const {
  return scratch_.residual.slice(0, static_cast<int>(batch.tokens.size()));
}

Rows Transformer::begin(const Batch& batch) {
  const Rows residual = residual_of(batch);
  backend_.begin_step(batch);
  backend_.compute_angles(rope_frequencies_, rope_magnitude(rope_),
                          scratch_.angles.slice(0, residual.count));
  return residual;
}

Transformer::Cursor Transformer::run_whole_layers(const Batch& batch, int count,
                                                  ResidualReader* reader) {
  const Rows residual = residual_of(batch);
  Cursor cursor{caches_.data(), first_state_, scratch_.records.data()};
  for (int index = 0; index < count; ++index) {
    if (reader != nullptr) reader->read_residual(index, residual);
    const LayerWeights& layer = weights_.layers[index];
    finish_layer(layer, mix(layer, residual, cursor, true), residual);
  }
  return cursor;
}

void Transformer::run_early_layers(const Batch& batch) {
  run_whole_layers(batch, static_cast<int>(weights_.layers.size()), nullptr);
}

Rows Transformer::run_layers(const Batch& batch, ResidualReader* reader) {
  const int layers = static_cast<int>(weights_.layers.size());
  const int outputs = static_cast<int>(batch.output_rows.size());
  const Rows residual = residual_of(batch);
  const Rows output_residual = scratch_.output_residual.slice(0, outputs);

  const bool trims_last_layer = reader == nullptr && layers > 0;
  Cursor cursor = run_whole_layers(batch, layers - (trims_last_layer ? 1 : 0), reader);
  backend_.gather_output_rows(residual, output_residual);
  if (reader != nullptr) reader->read_residual(layers, residual);
  if (!trims_last_layer) return output_residual;

  // Of the last layer, later tokens need only what it stores. The rest is for output rows.
  const Rows result = mix(weights_.layers.back(), residual, cursor, outputs > 0);
  if (outputs > 0) {
    const Rows output_result{scratch_.output_result.buffer, outputs, result.width};
    backend_.gather_output_rows(result, output_result);
    finish_layer(weights_.layers.back(), output_result, output_residual);
  }
  return output_residual;
}

void Transformer::replay(const Batch& accepted) {
  backend_.begin_step(accepted);
  const int rows = static_cast<int>(accepted.tokens.size());
  const DeltaNetRecord* record = scratch_.records.data();
  StateLayer state = first_state_;
  for (const LayerWeights& layer : weights_.layers) {
    const auto* weights = std::get_if<RecurrentWeights>(&layer.mixer);
    if (weights == nullptr) continue;
    const DeltaNetInput input{.mixed = record->mixed.slice(0, rows),
                              .alphas = record->alphas.slice(0, rows),
                              .betas = record->betas.slice(0, rows)};
    backend_.delta_net(input, weights->delta_net, state, std::nullopt);
    ++record;
    state.first_block += state.layout.blocks();
  }
}

Rows Transformer::mix(const LayerWeights& layer, Rows residual, Cursor& cursor, bool needs_result) {
  const ProductInput input{residual, layer.mixer_norm};
  if (const auto* weights = std::get_if<AttentionWeights>(&layer.mixer)) {
    return attend(*weights, input, *cursor.cache++, needs_result);
  }
  const Rows result = recur(std::get<RecurrentWeights>(layer.mixer), input, cursor);
  ++cursor.record;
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
  backend_.multiply(input, std::span(products).first(weights.gate && needs_result ? 4 : 3));
  if (observer_) observer_(heads, cache, backend_);
  backend_.rotate_and_store(heads, cache);
  if (needs_result) {
    backend_.attend(heads.queries, cache, attended,
                    weights.gate ? std::optional(gates) : std::nullopt);
  }
  return attended;
}

Rows Transformer::recur(const RecurrentWeights& weights, const ProductInput& input,
                        const Cursor& cursor) {
  const int rows = input.rows.count;
  const DeltaNetInput heads{
      .mixed = scratch_.mixed.slice(0, rows),
      .gates = scratch_.recurrent_gates.slice(0, rows),
      .alphas = scratch_.alphas.slice(0, rows),
      .betas = scratch_.betas.slice(0, rows),
      .record = *cursor.record,
  };
  const Rows recalled = scratch_.recalled.slice(0, rows);
  backend_.multiply(input,
                    std::array{weights.mixed.into(heads.mixed), weights.gate.into(heads.gates),
                               weights.alpha.into(heads.alphas), weights.beta.into(heads.betas)});
  backend_.delta_net(heads, weights.delta_net, cursor.state, recalled);
  return recalled;
}

void Transformer::finish_layer(const LayerWeights& layer, Rows mixer_result, Rows residual) {
  backend_.multiply({mixer_result}, std::array{layer.mixer_output.added_to(residual)});

  // Whatever reads the residual comes before anything is added to it.
  const ProductInput input{residual, layer.feed_forward_norm};
  ProductInput hidden{scratch_.hidden.slice(0, residual.count)};
  const Rows logits = scratch_.router_logits.slice(0, residual.count);
  std::array<Product, 2> routing;
  size_t routers = 0;
  if (layer.mixture) routing[routers++] = layer.mixture->router.into(logits);
  if (layer.mixture && layer.mixture->shared_gate) {
    hidden.gates = scratch_.shared_gates.slice(0, residual.count);
    routing[routers++] = layer.mixture->shared_gate->into(*hidden.gates);
  }
  if (layer.dense) {
    backend_.multiply_gated(input, layer.dense->gate, layer.dense->up, hidden.rows,
                            std::span(routing).first(routers));
  } else {
    backend_.multiply(input, std::span(routing).first(routers));
  }
  if (layer.mixture) add_experts(*layer.mixture, input, logits);
  if (layer.dense) backend_.multiply(hidden, std::array{layer.dense->down.added_to(residual)});
}

void Transformer::add_experts(const MixtureWeights& mixture, const ProductInput& input,
                              Rows logits) {
  if (!mixture.cpu_norm) {
    backend_.add_experts(input, mixture.experts, logits, input.rows);
  } else if (ram_experts_ != nullptr) {
    ram_experts_->add(*mixture.cpu_norm, mixture.experts, logits, input.rows);
  }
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
