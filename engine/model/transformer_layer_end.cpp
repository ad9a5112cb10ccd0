// The part of a layer that follows its mixer, in which each row is on its own.

#include <array>
#include <utility>

#include "engine/model/expert_cache.h"
#include "engine/model/row_allocator.h"
#include "engine/model/transformer.h"

namespace ternd {

void Transformer::finish_layer(const Layer& layer, Rows mixer_result, Rows residual,
                               Rows layer_inputs) {
  using enum TensorRole;
  const WeightsByRole& weights = layer.weights;
  const Weight& mixer_output = weights[layer.spec.attention() ? kAttentionOutput : kDeltaOutput];
  if (!layer.spec.has_post_norms) {
    backend_.multiply({mixer_result}, std::array{mixer_output.added_to(residual)});
    return add_feed_forward(layer, residual);
  }

  const Rows update = scratch_.update.slice(0, residual.count);
  const auto add_update = [&](TensorRole norm, float scale) {
    const ProductInput parts[] = {{residual}, {update, weights[norm].norm()}};
    backend_.add_rows(parts, scale, residual);
  };
  backend_.multiply({mixer_result}, std::array{mixer_output.into(update)});
  add_update(kMixerPostNorm, 1);
  compute_feed_forward(layer, residual, update);
  if (layer_inputs.width == 0) return add_update(kFeedForwardPostNorm, weights.layer_scale);
  add_update(kFeedForwardPostNorm, 1);

  const Rows gates = scratch_.layer_input_gates.slice(0, residual.count);
  backend_.multiply({residual}, std::array{weights[kLayerInputGate].into(gates)});
  backend_.map_values(gates,
                      {.activation = Activation::kGeluTanh,
                       .factors = layer_inputs,
                       .first_factor = layer.index * gates.width},
                      gates);
  backend_.multiply({gates}, std::array{weights[kLayerInputOutput].into(update)});
  add_update(kLayerInputPostNorm, weights.layer_scale);
}

// Every product that reads the residual must come before anything is added to it.
void Transformer::add_feed_forward(const Layer& layer, Rows residual) {
  using enum TensorRole;
  const FeedForwardSpec& spec = layer.spec.feed_forward;
  const WeightsByRole& weights = layer.weights;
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
  // With a cache the routers go first, so that the dense network runs while experts are copied.
  if (!has_dense || weights.expert_cache != nullptr) {
    backend_.multiply(input, std::span(routing).first(std::exchange(routers, 0)));
  }
  if (weights.expert_cache != nullptr) weights.expert_cache->fetch(layer.index, logits);
  if (has_dense) {
    backend_.multiply_gated(input, weights[kGate].matrix, weights[kUp].matrix, spec.gating,
                            hidden.rows, std::span(routing).first(routers));
  }
  if (has_experts) add_experts(layer, input, logits, residual);
  if (has_dense) backend_.multiply(hidden, std::array{weights[kDown].added_to(residual)});
}

// For a layer with post-norms.
void Transformer::compute_feed_forward(const Layer& layer, Rows residual, Rows output) {
  using enum TensorRole;
  const FeedForwardSpec& spec = layer.spec.feed_forward;
  const WeightsByRole& weights = layer.weights;
  const Rows logits = rows_in(scratch_.router_logits, residual.count, spec.experts.count);
  if (spec.experts.count > 0) {
    backend_.multiply({residual, weights[kRouterNorm].norm()},
                      std::array{weights[kRouter].into(logits)});
  }
  if (weights.expert_cache != nullptr) weights.expert_cache->fetch(layer.index, logits);
  const Rows hidden = rows_in(scratch_.hidden, residual.count, spec.width);
  backend_.multiply_gated({residual, weights[kFeedForwardNorm].norm()}, weights[kGate].matrix,
                          weights[kUp].matrix, spec.gating, hidden, {});
  backend_.multiply({hidden}, std::array{weights[kDown].into(output)});
  if (spec.experts.count == 0) return;

  const Rows sums = scratch_.expert_sums.slice(0, residual.count);
  backend_.add_rows({}, 1, sums);
  add_experts(layer, {residual, weights[kExpertsNorm].norm()}, logits, sums);
  const ProductInput parts[] = {{output, weights[kDensePostNorm].norm()},
                                {sums, weights[kExpertsPostNorm].norm()}};
  backend_.add_rows(parts, 1, output);
}

// The output is the input's rows, or else holds zeros.
void Transformer::add_experts(const Layer& layer, const ProductInput& input, Rows logits,
                              Rows output) {
  using enum TensorRole;
  const WeightsByRole& weights = layer.weights;
  const FeedForwardSpec& spec = layer.spec.feed_forward;
  Experts experts{.gate = weights[kExpertsGate].matrix,
                  .up = weights[kExpertsUp].matrix,
                  .down = weights[kExpertsDown].matrix,
                  .count = spec.experts.count,
                  .used = spec.experts.used,
                  .gating = spec.gating,
                  .gate_biases = weights[kExpertsGate].bias,
                  .up_biases = weights[kExpertsUp].bias,
                  .down_biases = weights[kExpertsDown].bias};
  if (const Buffer scales = weights[kExpertScales].values; scales != Buffer{})
    experts.scales = scales;
  if (weights.expert_cache != nullptr)
    return weights.expert_cache->add_experts(input, experts, logits, output);
  if (!weights.remote_norm) return backend_.add_experts(input, experts, logits, output);
  if (expert_backend_ == nullptr) return;

  const bool is_in_place = output.buffer == input.rows.buffer;
  const Rows residual = remote_residual_.slice(0, logits.count);
  const Rows remote_logits = rows_in(remote_logits_, logits.count, logits.width);
  const Rows sums = is_in_place ? residual : remote_sums_.slice(0, logits.count);
  transfer_.carry(backend_, input.rows, *expert_backend_, residual);
  transfer_.carry(backend_, logits, *expert_backend_, remote_logits);
  if (!is_in_place) expert_backend_->add_rows({}, 1, sums);
  expert_backend_->add_experts({residual, weights.remote_norm}, experts, remote_logits, sums);
  transfer_.carry(*expert_backend_, sums, backend_, output);
}

}  // namespace ternd
