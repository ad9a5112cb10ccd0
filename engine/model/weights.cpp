#include "engine/model/weights.h"

#include <algorithm>
#include <string>
#include <tuple>
#include <utility>

#include "engine/architectures/rope.h"
#include "engine/base/error.h"
#include "engine/model/row_allocator.h"

namespace ternd {
namespace {

// The tensors whose names share a prefix.
struct TensorGroup {
  TensorLoader& tensors;
  const ModelConfig& config;
  std::string prefix;

  bool has(const std::string& name) const { return tensors.has(prefix + name + ".weight"); }

  Backend& device_of(const std::string& name) const {
    return tensors.device_of(prefix + name + ".weight");
  }

  Matrix matrix(const std::string& name, int rows, int columns) const {
    return tensors.matrix(prefix + name + ".weight", {columns, rows});
  }

  // A tensor whose rows alternate between two matrices, in runs of `run`.
  std::pair<Matrix, Matrix> matrix_pair(const std::string& name, const std::vector<int64_t>& shape,
                                        int run) const {
    const std::string tensor = prefix + name + ".weight";
    return {tensors.matrix(tensor, shape, {{run, 0}}), tensors.matrix(tensor, shape, {{run, 1}})};
  }

  Matrix experts(const std::string& name, int rows, int columns) const {
    return tensors.matrix(prefix + name + ".weight", {columns, rows, config.experts.count});
  }

  Linear linear(const std::string& name, int rows, int columns) const {
    return {matrix(name, rows, columns), tensors.optional_vector(prefix + name + ".bias", rows)};
  }

  Norm norm(const std::string& name, int size) const {
    return {tensors.vector(prefix + name + ".weight", size), config.norm_epsilon};
  }
};

AttentionWeights load_attention(const TensorGroup& layer, const ModelConfig& config) {
  AttentionWeights weights;
  if (config.is_hybrid) {
    const auto [query, gate] = layer.matrix_pair(
        "attn_q", {config.width, int64_t{2} * config.query_width()}, config.head_size);
    weights.query = {query};
    weights.gate = Linear{gate};
  } else {
    weights.query = layer.linear("attn_q", config.query_width(), config.width);
  }
  weights.key = layer.linear("attn_k", config.kv_width(), config.width);
  weights.value = layer.linear("attn_v", config.kv_width(), config.width);
  if (config.has_head_norms) {
    weights.query_norm = layer.norm("attn_q_norm", config.head_size);
    weights.key_norm = layer.norm("attn_k_norm", config.head_size);
  }
  return weights;
}

// The file has [channel][tap].
Buffer load_convolution(const TensorGroup& layer, int channels) {
  const std::string name = layer.prefix + "ssm_conv1d.weight";
  const std::vector<float> stored = layer.tensors.read(name, {kConvolutionTaps, channels});
  std::vector<float> by_tap(stored.size());
  for (size_t i = 0; i < stored.size(); ++i) {
    by_tap[i % kConvolutionTaps * channels + i / kConvolutionTaps] = stored[i];
  }
  return upload_new(by_tap, layer.tensors.device_of(name));
}

RecurrentWeights load_recurrent(const TensorGroup& layer, const ModelConfig& config) {
  const int heads = config.delta_net.value_heads;
  const int channels = config.delta_net.mixed_heads() * kDeltaHeadSize;
  return {
      .mixed = layer.linear("attn_qkv", channels, config.width),
      .gate = layer.linear("attn_gate", heads * kDeltaHeadSize, config.width),
      .alpha = layer.linear("ssm_alpha", heads, config.width),
      .beta = layer.linear("ssm_beta", heads, config.width),
      .delta_net = {.convolution = load_convolution(layer, channels),
                    .decay_rates = layer.tensors.vector(layer.prefix + "ssm_a", heads),
                    .decay_biases = layer.tensors.vector(layer.prefix + "ssm_dt.bias", heads),
                    .norm = layer.norm("ssm_norm", kDeltaHeadSize)},
  };
}

FeedForwardWeights load_feed_forward(const TensorGroup& layer, const std::string& suffix,
                                     int size) {
  return {
      .gate = layer.matrix("ffn_gate" + suffix, size, layer.config.width),
      .up = layer.matrix("ffn_up" + suffix, size, layer.config.width),
      .down = layer.linear("ffn_down" + suffix, layer.config.width, size),
  };
}

MixtureWeights load_mixture(const TensorGroup& layer, const ModelConfig& config) {
  const int size = config.experts.feed_forward;
  MixtureWeights weights{.router = layer.linear("ffn_gate_inp", config.experts.count, config.width),
                         .experts = {.count = config.experts.count, .used = config.experts.used}};
  Experts& experts = weights.experts;
  if (layer.has("ffn_gate_up_exps")) {
    std::tie(experts.gate, experts.up) = layer.matrix_pair(
        "ffn_gate_up_exps", {config.width, int64_t{2} * size, experts.count}, size);
  } else {
    experts.gate = layer.experts("ffn_gate_exps", size, config.width);
    experts.up = layer.experts("ffn_up_exps", size, config.width);
  }
  experts.down = layer.experts("ffn_down_exps", config.width, size);
  if (config.experts.shared_feed_forward > 0) {
    weights.shared_gate = layer.linear("ffn_gate_inp_shexp", 1, config.width);
  }
  return weights;
}

LayerWeights load_layer(const TensorGroup& layer, const ModelConfig& config, bool is_recurrent) {
  LayerWeights weights{.mixer_norm = layer.norm("attn_norm", config.width)};
  if (is_recurrent) {
    weights.mixer = load_recurrent(layer, config);
    weights.mixer_output =
        layer.linear("ssm_out", config.width, config.delta_net.value_heads * kDeltaHeadSize);
  } else {
    weights.mixer = load_attention(layer, config);
    weights.mixer_output = layer.linear("attn_output", config.width, config.query_width());
  }
  const std::string norm_name = config.is_hybrid ? "post_attention_norm" : "ffn_norm";
  const std::vector<float> norm =
      layer.tensors.read(layer.prefix + norm_name + ".weight", {config.width});
  Backend& device = layer.device_of(norm_name);
  weights.feed_forward_norm = {upload_new(norm, device), config.norm_epsilon};
  if (config.feed_forward > 0) weights.dense = load_feed_forward(layer, "", config.feed_forward);
  if (const int size = config.experts.shared_feed_forward; size > 0) {
    weights.dense = load_feed_forward(layer, "_shexp", size);
  }
  if (config.experts.count > 0) {
    weights.mixture = load_mixture(layer, config);
    if (Backend& other = layer.device_of("ffn_down_exps"); &other != &device) {
      weights.mixture->cpu_norm = Norm{upload_new(norm, other), config.norm_epsilon};
    }
  }
  return weights;
}

int64_t bytes_of(std::initializer_list<Matrix> matrices) {
  int64_t bytes = 0;
  for (const Matrix& matrix : matrices) bytes += matrix.bytes();
  return bytes;
}

int64_t bytes_of(const AttentionWeights& weights) {
  return bytes_of({weights.query.matrix, weights.key.matrix, weights.value.matrix,
                   weights.gate.value_or(Linear{}).matrix});
}

int64_t bytes_of(const RecurrentWeights& weights) {
  return bytes_of(
      {weights.mixed.matrix, weights.gate.matrix, weights.alpha.matrix, weights.beta.matrix});
}

std::vector<float> load_rope_frequencies(const RopeConfig& rope, TensorLoader& tensors) {
  const std::string name = "rope_freqs.weight";
  std::vector<float> divisors;
  if (tensors.has(name)) divisors = tensors.read(name, {rope.dimensions / 2});
  if (std::any_of(divisors.begin(), divisors.end(), [](float value) { return value <= 0; })) {
    fail("the tensor {} is damaged: it holds a factor that is not positive", name);
  }
  return rope_frequencies(rope, divisors);
}

}  // namespace

int64_t Weights::step_bytes() const {
  int64_t bytes = head.matrix.bytes();
  for (const LayerWeights& layer : layers) {
    bytes += std::visit([](const auto& mixer) { return bytes_of(mixer); }, layer.mixer);
    bytes += layer.mixer_output.matrix.bytes();
    if (layer.dense)
      bytes += bytes_of({layer.dense->gate, layer.dense->up, layer.dense->down.matrix});
    if (!layer.mixture) continue;
    const Experts& experts = layer.mixture->experts;
    bytes += layer.mixture->router.matrix.bytes();
    bytes += bytes_of({experts.gate, experts.up, experts.down}) / experts.count * experts.used;
  }
  return bytes;
}

Weights load_weights(const ModelConfig& config, TensorLoader& tensors) {
  const TensorGroup model{tensors, config, ""};
  Weights weights;
  weights.rope_frequencies = load_rope_frequencies(config.rope, tensors);
  weights.embedding = model.matrix("token_embd", config.vocabulary, config.width);
  for (int index = 0; index < config.layers; ++index) {
    const TensorGroup layer{tensors, config, fmt::format("blk.{}.", index)};
    weights.layers.push_back(load_layer(layer, config, config.is_recurrent[index]));
  }
  weights.output_norm = model.norm("output_norm", config.width);
  weights.head = model.has("output") ? model.linear("output", config.vocabulary, config.width)
                                     : Linear{weights.embedding};
  tensors.check_all_taken();
  return weights;
}

MtpWeights load_mtp_weights(const ModelConfig& block, const std::string& prefix,
                            const Weights& trunk, TensorLoader& tensors) {
  const TensorGroup own{tensors, block, prefix + "nextn."};
  const int width = block.width;
  MtpWeights weights{
      .input = {.trunk_norm = trunk.output_norm,
                .embedding_norm = own.norm("enorm", width),
                .hidden_norm = own.norm("hnorm", width),
                .projection = own.linear("eh_proj", width, 2 * width)},
      .block = {.embedding = own.has("embed_tokens")
                                 ? own.matrix("embed_tokens", block.vocabulary, width)
                                 : trunk.embedding,
                .rope_frequencies = load_rope_frequencies(block.rope, tensors),
                .layers = {load_layer({tensors, block, prefix}, block, false)},
                .output_norm = own.has("shared_head_norm") ? own.norm("shared_head_norm", width)
                                                           : trunk.output_norm,
                .head = own.has("shared_head_head")
                            ? own.linear("shared_head_head", block.vocabulary, width)
                            : trunk.head}};
  tensors.check_all_taken();
  return weights;
}

}  // namespace ternd
