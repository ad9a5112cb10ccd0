#include "engine/model/weights.h"

#include <algorithm>
#include <string>

#include "engine/error.h"
#include "engine/model/rope.h"

namespace ternd {
namespace {

// The tensors whose names share a prefix.
struct TensorGroup {
  TensorLoader& tensors;
  const ModelConfig& config;
  std::string prefix;

  Matrix matrix(const std::string& name, int rows, int columns) const {
    return tensors.matrix(prefix + name + ".weight", rows, columns);
  }

  Linear linear(const std::string& name, int rows, int columns) const {
    return {matrix(name, rows, columns), tensors.optional_vector(prefix + name + ".bias", rows)};
  }

  Norm norm(const std::string& name, int size) const {
    return {tensors.vector(prefix + name + ".weight", size), config.norm_epsilon};
  }
};

AttentionWeights load_attention(const TensorGroup& layer, const ModelConfig& config) {
  AttentionWeights weights{
      .norm = layer.norm("attn_norm", config.width),
      .query = layer.linear("attn_q", config.query_width(), config.width),
      .key = layer.linear("attn_k", config.kv_width(), config.width),
      .value = layer.linear("attn_v", config.kv_width(), config.width),
      .output = layer.linear("attn_output", config.width, config.query_width()),
  };
  if (config.has_head_norms) {
    weights.query_norm = layer.norm("attn_q_norm", config.head_size);
    weights.key_norm = layer.norm("attn_k_norm", config.head_size);
  }
  return weights;
}

FeedForwardWeights load_feed_forward(const TensorGroup& layer, const ModelConfig& config) {
  return {
      .norm = layer.norm("ffn_norm", config.width),
      .gate = layer.matrix("ffn_gate", config.feed_forward, config.width),
      .up = layer.matrix("ffn_up", config.feed_forward, config.width),
      .down = layer.linear("ffn_down", config.width, config.feed_forward),
  };
}

Buffer load_rope_frequencies(const RopeConfig& rope, TensorLoader& tensors) {
  const std::string name = "rope_freqs.weight";
  std::vector<float> divisors;
  if (tensors.has(name)) divisors = tensors.read(name, rope.dimensions / 2);
  if (std::any_of(divisors.begin(), divisors.end(), [](float value) { return value <= 0; })) {
    fail("the tensor {} is damaged: it holds a factor that is not positive", name);
  }
  return tensors.upload(rope_frequencies(rope, divisors));
}

}  // namespace

int64_t Weights::step_bytes() const {
  int64_t bytes = head.matrix.bytes();
  for (const auto& [attention, feed_forward] : layers) {
    for (const Matrix& matrix :
         {attention.query.matrix, attention.key.matrix, attention.value.matrix,
          attention.output.matrix, feed_forward.gate, feed_forward.up, feed_forward.down.matrix}) {
      bytes += matrix.bytes();
    }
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
    weights.layers.push_back({load_attention(layer, config), load_feed_forward(layer, config)});
  }
  weights.output_norm = model.norm("output_norm", config.width);
  weights.head = tensors.has("output.weight")
                     ? model.linear("output", config.vocabulary, config.width)
                     : Linear{weights.embedding};
  tensors.check_all_taken();
  return weights;
}

}  // namespace ternd
