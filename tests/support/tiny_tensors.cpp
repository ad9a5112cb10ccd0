#include "tests/support/tiny_tensors.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include "tests/support/tiny_weights.h"

namespace ternd::test {
namespace {

using Shape = std::vector<int64_t>;

// Standard deviations. Attention must be sharp and loud enough for a wrong position or page to
// show, and no more so: it also magnifies the rounding of activations.
constexpr float kQueryAndKeyGain = 1.3F;
constexpr float kAttentionOutputGain = 1.5F;
constexpr float kLogitGain = 3;
constexpr float kBiasDeviation = 0.4F;
// Quiet inputs keep SiLU nearly linear. Loud ones would make all key heads point one way, and give
// the layer's result outliers, which coarsen its rounding.
constexpr float kDeltaInputGain = 0.5F;
constexpr float kDeltaOutputGain = 2;
// Rounding can swap the last expert chosen for the next, so the last must count for little.
constexpr float kRouterGain = 3;
// Enough for some values to meet gpt-oss's clamps.
constexpr float kClampedGain = 4;

class Builder {
 public:
  explicit Builder(const TinyModel& model) : model_(model) {}

  TinyTensors build() && {
    add_table("token_embd.weight");
    if (model_.is_encoder()) {
      add_encoder();
      return std::move(tensors_);
    }
    for (int layer = 0; layer < model_.layers && model_.has_trunk; ++layer) {
      model_.is_gemma() ? add_gemma_layer(layer) : add_layer(layer, is_recurrent(layer));
    }
    if (model_.is_gemma4()) add_gemma4_tables();
    // Without the signs, a tied head would only ever repeat the last token.
    add_norm("output_norm.weight", model_.width, kLogitGain / table_gain(), /*either_sign=*/true);
    if (!model_.tied_head) add_table("output.weight");
    if (model_.is_ranker()) add_matrix("cls.output.weight", {model_.width, 2}, root_width() / 3);
    if (model_.has_rope_factors) add_rope_factors();
    if (model_.has_mtp_block) add_mtp_block();
    return std::move(tensors_);
  }

 private:
  float root_width() const { return std::sqrt(static_cast<float>(model_.width)); }

  // Gemma scales its embeddings up.
  float table_gain() const { return model_.is_gemma() ? 1 : root_width(); }

  void add_table(const std::string& name) {
    add_matrix(name, {model_.width, model_.vocabulary + model_.padding}, table_gain());
  }

  void add_encoder() {
    const int64_t width = model_.width;
    const auto add_linear = [&](const std::string& name, const Shape& shape, float gain) {
      add_matrix(name + ".weight", shape, gain);
      add_bias(name + ".bias", shape[1]);
    };
    const auto add_layer_norm = [&](const std::string& name) {
      add_norm(name + ".weight", width, 1);
      add_bias(name + ".bias", width);
    };
    add_random({"token_types.weight", WeightType::kF32, {width, 2}}, root_width() / 2);
    add_random({"position_embd.weight", WeightType::kF32, {width, model_.context}}, root_width());
    add_layer_norm("token_embd_norm");
    for (int layer = 0; layer < model_.layers; ++layer) {
      const std::string prefix = fmt::format("blk.{}.", layer);
      add_linear(prefix + "attn_q", {width, width}, kQueryAndKeyGain);
      add_linear(prefix + "attn_k", {width, width}, kQueryAndKeyGain);
      add_linear(prefix + "attn_v", {width, width}, 1);
      add_linear(prefix + "attn_output", {width, width}, model_.layer_gain);
      add_layer_norm(prefix + "attn_output_norm");
      add_linear(prefix + "ffn_up", {width, model_.feed_forward}, 1);
      add_linear(prefix + "ffn_down", {model_.feed_forward, width}, model_.layer_gain);
      add_layer_norm(prefix + "layer_output_norm");
    }
    if (!model_.is_ranker()) return;
    add_linear("cls", {width, width}, 1);
    add_linear("cls.output", {width, 1}, kLogitGain);
  }

  bool is_recurrent(int layer) const {
    if (!model_.recurrent_layers.empty()) return model_.recurrent_layers.at(layer);
    return model_.is_hybrid() && (layer + 1) % model_.attention_interval != 0;
  }

  void add_layer(int layer, bool recurrent) {
    const std::string prefix = fmt::format("blk.{}.", layer);
    add_norm(prefix + "attn_norm.weight", model_.width, 1);
    if (recurrent) {
      add_delta_net(prefix);
    } else {
      add_attention(prefix + "attn_");
    }
    add_norm(prefix + (model_.is_hybrid() || model_.is_gpt_oss() ? "post_attention" : "ffn") +
                 "_norm.weight",
             model_.width, 1);
    if (model_.has_experts()) {
      add_experts(prefix + "ffn_");
    } else {
      add_feed_forward(prefix + "ffn_", ".weight");
    }
  }

  void add_attention(const std::string& prefix) {
    const int head = model_.key_length();
    const int query_width = model_.heads * head;
    const int gate_width = model_.is_hybrid() ? query_width : 0;
    const int key_width = model_.kv_heads * head;
    add_matrix(prefix + "q.weight", {model_.width, query_width + gate_width}, kQueryAndKeyGain);
    add_matrix(prefix + "k.weight", {model_.width, key_width}, kQueryAndKeyGain);
    add_matrix(prefix + "v.weight", {model_.width, key_width}, 1);
    add_matrix(prefix + "output.weight", {query_width, model_.width},
               kAttentionOutputGain * model_.layer_gain);
    if (model_.is_gpt_oss()) {
      add_bias(prefix + "output.bias", model_.width);
      add_norm(prefix + "sinks.weight", model_.heads, 5);
    }
    if (model_.architecture == "qwen2" || model_.is_gpt_oss()) {
      add_bias(prefix + "q.bias", query_width);
      add_bias(prefix + "k.bias", key_width);
      add_bias(prefix + "v.bias", key_width);
    } else if (model_.architecture.starts_with("qwen3")) {
      add_norm(prefix + "q_norm.weight", head, kQueryAndKeyGain);
      add_norm(prefix + "k_norm.weight", head, kQueryAndKeyGain);
    }
  }

  void add_gemma_layer(int layer) {
    const std::string prefix = fmt::format("blk.{}.", layer);
    const int width = model_.width;
    const int hidden = model_.feed_forward_of(layer);
    add_norm(prefix + "attn_norm.weight", width, 1);
    add_gemma_attention(prefix + "attn_", layer);
    add_norm(prefix + "post_attention_norm.weight", width, model_.layer_gain * 0.7F);
    add_norm(prefix + "ffn_norm.weight", width, 1);
    add_matrix(prefix + "ffn_gate.weight", {width, hidden}, 1);
    add_matrix(prefix + "ffn_up.weight", {width, hidden}, 1);
    add_matrix(prefix + "ffn_down.weight", {hidden, width}, 1);
    add_norm(prefix + "post_ffw_norm.weight", width, model_.layer_gain * 0.5F);
    if (model_.is_gemma4()) add_norm(prefix + "layer_output_scale.weight", 1, 0.9F);
    if (model_.has_experts()) {
      add_experts(prefix + "ffn_");
      add_norm(prefix + "ffn_gate_inp.scale", width, root_width());
      add_norm(prefix + "ffn_down_exps.scale", model_.experts, 1);
      for (const char* name : {"pre_ffw_norm_2", "post_ffw_norm_1", "post_ffw_norm_2"}) {
        add_norm(prefix + name + ".weight", width, 1);
      }
    }
    if (const int size = model_.layer_input_width; size > 0) {
      add_matrix(prefix + "inp_gate.weight", {width, size}, 1);
      add_matrix(prefix + "proj.weight", {size, width}, 1);
      add_norm(prefix + "post_norm.weight", width, model_.layer_gain * 0.4F);
    }
  }

  // As in real files, layers that share a cache still have tensors for one. In the others' models,
  // a full layer has no matrix for its values.
  void add_gemma_attention(const std::string& prefix, int layer) {
    const int head = model_.has_full_heads(layer) ? model_.full_head_size : model_.key_length();
    const int query_width = model_.heads * head;
    const int key_width = model_.kv_heads_of(layer) * head;
    add_matrix(prefix + "q.weight", {model_.width, query_width}, 1);
    add_matrix(prefix + "k.weight", {model_.width, key_width}, 1);
    if (!model_.has_full_heads(layer) || model_.sharing_layers > 0) {
      add_matrix(prefix + "v.weight", {model_.width, key_width}, 2);
    }
    add_matrix(prefix + "output.weight", {query_width, model_.width}, 1);
    const float scale = model_.is_gemma4() ? 1 / std::sqrt(static_cast<float>(head)) : 1;
    add_norm(prefix + "q_norm.weight", head, kQueryAndKeyGain * scale);
    add_norm(prefix + "k_norm.weight", head, kQueryAndKeyGain);
  }

  // Only the first quarter of a full layer's pairs turn.
  void add_gemma4_tables() {
    std::vector<float> divisors(model_.full_head_size / 2, 1e30F);
    std::fill_n(divisors.begin(), divisors.size() / 4, 1.0F);
    add_vector("rope_freqs.weight", divisors);
    const int size = model_.layer_input_width;
    if (size == 0) return;
    const int width = size * model_.layers;
    add_matrix("per_layer_token_embd.weight", {width, model_.vocabulary + model_.padding}, 2);
    add_matrix("per_layer_model_proj.weight", {model_.width, width}, 1);
    add_norm("per_layer_proj_norm.weight", size, 1);
  }

  void add_delta_net(const std::string& prefix) {
    const int heads = model_.delta_value_heads;
    const int value_width = heads * TinyModel::kDeltaHeadSize;
    const int channels = 2 * model_.delta_key_heads * TinyModel::kDeltaHeadSize + value_width;
    add_matrix(prefix + "attn_qkv.weight", {model_.width, channels}, kDeltaInputGain);
    add_matrix(prefix + "attn_gate.weight", {model_.width, value_width}, kDeltaInputGain);
    for (const char* name : {"ssm_alpha.weight", "ssm_beta.weight"}) {
      const WeightType type =
          model_.hadamard_block > 0 ? WeightType::kBF16 : next_type(model_.width);
      add_random({prefix + name, type, {model_.width, heads}}, 1);
    }
    add_random(
        {prefix + "ssm_conv1d.weight", WeightType::kF32, {TinyModel::kConvolutionTaps, channels}},
        1);
    add_decay_rates(prefix + "ssm_a");
    add_bias(prefix + "ssm_dt.bias", heads);
    add_norm(prefix + "ssm_norm.weight", TinyModel::kDeltaHeadSize, 1);
    add_matrix(prefix + "ssm_out.weight", {value_width, model_.width},
               kDeltaOutputGain * model_.layer_gain);
  }

  // The first head remembers a token or two, and the last more than a page.
  void add_decay_rates(const std::string& name) {
    std::vector<float> rates(model_.delta_value_heads);
    for (int head = 0; head < std::ssize(rates); ++head) {
      rates[head] = -1 / static_cast<float>(1 + head * head * head);
    }
    add_vector(name, rates);
  }

  void add_feed_forward(const std::string& prefix, const std::string& suffix) {
    add_matrix(prefix + "gate" + suffix, {model_.width, model_.feed_forward}, 1);
    add_matrix(prefix + "up" + suffix, {model_.width, model_.feed_forward}, 1);
    add_matrix(prefix + "down" + suffix, {model_.feed_forward, model_.width}, model_.layer_gain);
  }

  void add_experts(const std::string& prefix) {
    const int64_t width = model_.width;
    const int64_t size = model_.expert_feed_forward;
    add_random({prefix + "gate_inp.weight", WeightType::kF32, {width, model_.experts}},
               kRouterGain);
    const float gain = model_.is_gpt_oss() ? kClampedGain : 1;
    if (model_.fused_experts) {
      add_matrix(prefix + "gate_up_exps.weight", {width, 2 * size, model_.experts}, 1);
    } else {
      add_matrix(prefix + "gate_exps.weight", {width, size, model_.experts}, gain);
      add_matrix(prefix + "up_exps.weight", {width, size, model_.experts}, gain);
    }
    add_matrix(prefix + "down_exps.weight", {size, width, model_.experts},
               model_.layer_gain / (gain * gain));
    if (model_.is_gpt_oss()) {
      add_bias(prefix + "gate_inp.bias", model_.experts);
      add_bias(prefix + "gate_exps.bias", size, model_.experts);
      add_bias(prefix + "up_exps.bias", size, model_.experts);
      add_bias(prefix + "down_exps.bias", width, model_.experts);
    }
    if (!model_.is_hybrid()) return;
    add_random({prefix + "gate_inp_shexp.weight", WeightType::kF32, {width}}, 1);
    add_feed_forward(prefix, "_shexp.weight");
  }

  void add_mtp_block() {
    const size_t rotatable = tensors_.rotatable.size();
    const std::string prefix = fmt::format("blk.{}.nextn.", model_.layers);
    add_layer(model_.layers, /*recurrent=*/false);
    if (model_.mtp_is_trained) {
      add_trained_mtp_input(prefix);
    } else {
      add_matrix(prefix + "eh_proj.weight", {int64_t{2} * model_.width, model_.width}, 1);
      for (const char* name : {"enorm.weight", "hnorm.weight", "shared_head_norm.weight"}) {
        add_norm(prefix + name, model_.width, 1);
      }
    }
    if (model_.mtp_has_tables) {
      add_table(prefix + "embed_tokens.weight");
      add_table(prefix + "shared_head_head.weight");
    }
    tensors_.rotatable.resize(rotatable);
  }

  // The embedding as it is, and a little of the hidden vector. The trunk's output norm serves.
  void add_trained_mtp_input(const std::string& prefix) {
    const int64_t width = model_.width;
    std::vector<float> projection(2 * width * width);
    for (int64_t row = 0; row < width; ++row) {
      projection[row * 2 * width + row] = 1;
      projection[row * 2 * width + width + row] = model_.layer_gain;
    }
    add({prefix + "eh_proj.weight", WeightType::kF32, {2 * width, width}},
        std::as_bytes(std::span(projection)));
    add_vector(prefix + "enorm.weight", std::vector<float>(width, 1));
    add_norm(prefix + "hnorm.weight", width, 1);
  }

  // Llama 3's shape, 1 for the fast pairs and 8 for the slow, but early enough for short prompts.
  void add_rope_factors() {
    std::vector<float> factors(model_.key_length() / 2);
    for (int pair = 0; pair < std::ssize(factors); ++pair) {
      factors[pair] = static_cast<float>(std::clamp(pair - 6, 1, 8));
    }
    add_vector("rope_freqs.weight", factors);
  }

  WeightType next_type(int64_t columns) {
    const WeightType type = model_.types[matrices_++ % model_.types.size()];
    return columns % weight_format(type).block_weights == 0 ? type : WeightType::kQ5_0;
  }

  void add_matrix(const std::string& name, const Shape& shape, float gain) {
    tensors_.rotatable.push_back({name, next_type(shape[0]), shape});
    add_random(tensors_.rotatable.back(), gain);
  }

  // `gain` is the deviation of an output, for inputs whose deviation is 1.
  void add_random(const gguf::TensorDeclaration& tensor, float gain) {
    const int64_t count =
        std::reduce(tensor.shape.begin(), tensor.shape.end(), int64_t{1}, std::multiplies());
    const float deviation = gain / std::sqrt(static_cast<float>(tensor.shape[0]));
    add(tensor, TinyWeights(model_.seed, tensor.name).centred(tensor.type, count, deviation));
  }

  void add_bias(const std::string& name, int64_t size, int64_t experts = 1) {
    add({name, WeightType::kF32, experts > 1 ? Shape{size, experts} : Shape{size}},
        TinyWeights(model_.seed, name).centred(WeightType::kF32, size * experts, kBiasDeviation));
  }

  void add_norm(const std::string& name, int64_t size, float gain, bool either_sign = false) {
    add({name, WeightType::kF32, {size}},
        TinyWeights(model_.seed, name).gains(size, gain, either_sign));
  }

  void add_vector(const std::string& name, std::span<const float> values) {
    add({name, WeightType::kF32, {std::ssize(values)}}, std::as_bytes(values));
  }

  void add(gguf::TensorDeclaration declaration, std::span<const std::byte> data) {
    tensors_.declarations.push_back(std::move(declaration));
    tensors_.data.insert(tensors_.data.end(), data.begin(), data.end());
  }

  const TinyModel& model_;
  TinyTensors tensors_;
  size_t matrices_ = 0;
};

}  // namespace

TinyTensors make_tiny_tensors(const TinyModel& model) { return Builder(model).build(); }

}  // namespace ternd::test
