#include "engine/commands/bench/synthetic_shapes.h"

#include <random>
#include <set>
#include <utility>

#include "engine/base/error.h"
#include "kernels/state_layout.h"

namespace ternd::bench {
namespace {

using enum TensorRole;

constexpr Shape kShapes[] = {
    {"bonsai2-27b", "qwen35", 64, 5120, 17408, 24, 4, 256, 248320, 16, 48, 0, 0, true},
    {"qwen36-35b-a3b", "qwen35moe", 40, 2048, 512, 16, 2, 256, 248320, 16, 32, 256, 8},
    {"qwen35-0.8b", "qwen35", 24, 1024, 3584, 8, 2, 256, 248320, 16, 16},
    {"llama2-7b", "llama", 32, 4096, 11008, 32, 32, 128, 32000},
    {"qwen2-7b", "qwen2", 28, 3584, 18944, 28, 4, 128, 152064},
    {"qwen3-0.6b", "qwen3", 28, 1024, 3072, 16, 8, 128, 151936},
};

constexpr int kAttentionInterval = 4;
constexpr int kHybridRopeDimensions = 64;
constexpr int kContext = 262144;
constexpr uint32_t kRotationBlock = 1024;

struct LayerTensors {
  const Shape& shape;
  int layer;
  std::vector<TensorShape>& tensors;

  void add(const std::string& name, TensorRole role, std::vector<int64_t> sizes) const {
    tensors.push_back({fmt::format("blk.{}.{}", layer, name), role, std::move(sizes), layer});
  }

  void add_attention() const {
    const int query = shape.heads * shape.head_size;
    const int key = shape.kv_heads * shape.head_size;
    const int gated_query = shape.is_hybrid() ? 2 * query : query;
    for (const auto& [name, rows] : {std::pair{"q", gated_query}, {"k", key}, {"v", key}}) {
      add(fmt::format("attn_{}.weight", name), kWeights, {shape.width, rows});
      if (shape.architecture == "qwen2") {
        add(fmt::format("attn_{}.bias", name), kBias, {rows});
      }
    }
    add("attn_output.weight", kWeights, {query, shape.width});
    if (shape.architecture.starts_with("qwen3")) {
      add("attn_q_norm.weight", kNorm, {shape.head_size});
      add("attn_k_norm.weight", kNorm, {shape.head_size});
    }
  }

  void add_delta_net() const {
    const int heads = shape.delta_value_heads;
    const int values = heads * kDeltaHeadSize;
    const int channels = 2 * shape.delta_key_heads * kDeltaHeadSize + values;
    add("attn_qkv.weight", kWeights, {shape.width, channels});
    add("attn_gate.weight", kWeights, {shape.width, values});
    add("ssm_alpha.weight", kSmallMatrix, {shape.width, heads});
    add("ssm_beta.weight", kSmallMatrix, {shape.width, heads});
    add("ssm_conv1d.weight", kConvolution, {kConvolutionTaps, channels});
    add("ssm_dt.bias", kBias, {heads});
    add("ssm_a", kDecayRates, {heads});
    add("ssm_norm.weight", kNorm, {kDeltaHeadSize});
    add("ssm_out.weight", kWeights, {values, shape.width});
  }

  void add_feed_forward(const std::string& suffix, int count) const {
    add("ffn_gate" + suffix + ".weight", kWeights, {shape.width, shape.feed_forward, count});
    add("ffn_up" + suffix + ".weight", kWeights, {shape.width, shape.feed_forward, count});
    add("ffn_down" + suffix + ".weight", kWeights, {shape.feed_forward, shape.width, count});
  }

  void add_experts() const {
    add("ffn_gate_inp.weight", kSmallMatrix, {shape.width, shape.experts});
    add_feed_forward("_exps", shape.experts);
    add("ffn_gate_inp_shexp.weight", kSmallMatrix, {shape.width});
    add_feed_forward("_shexp", 1);
  }

  void add_all() const {
    const bool is_recurrent = shape.is_hybrid() && (layer + 1) % kAttentionInterval != 0;
    add("attn_norm.weight", kLayerNorm, {shape.width});
    is_recurrent ? add_delta_net() : add_attention();
    add(shape.is_hybrid() ? "post_attention_norm.weight" : "ffn_norm.weight", kLayerNorm,
        {shape.width});
    shape.experts > 0 ? add_experts() : add_feed_forward("", 1);
  }
};

void declare_rotation(const Shape& shape, gguf::Metadata& metadata) {
  const std::string embedding = "token_embd.weight";
  std::vector<std::string> names;
  std::set<int32_t> widths;
  for (const TensorShape& tensor : list_tensors(shape)) {
    if (tensor.role != kWeights || tensor.name == embedding) continue;
    names.push_back(tensor.name);
    widths.insert(static_cast<int32_t>(tensor.sizes[0]));
  }
  std::mt19937 random;
  std::vector<int32_t> signs;
  for (const int32_t width : widths) {
    for (int i = 0; i < width; ++i) signs.push_back(random() % 2 == 0 ? 1 : -1);
  }
  const std::string prefix = "prism.hadamard.";
  metadata.set(prefix + "version", uint32_t{1});
  metadata.set(prefix + "block_size", kRotationBlock);
  metadata.set(prefix + "transform", std::string("normalized-sylvester-walsh-hadamard"));
  metadata.set(prefix + "axis", std::string("input-last-dimension"));
  metadata.set(prefix + "sign_mode", std::string("explicit"));
  metadata.set(prefix + "weight_names", std::move(names));
  metadata.set(prefix + "sign_widths", std::vector<int32_t>(widths.begin(), widths.end()));
  metadata.set(prefix + "sign_values", std::move(signs));
  metadata.set(prefix + "inverse_weight_names", std::vector<std::string>{embedding});
  metadata.set(prefix + "gdn_v_grouped", true);
}

}  // namespace

const Shape& find_shape(std::string_view name) {
  std::string choices;
  for (const Shape& shape : kShapes) {
    if (shape.name == name) return shape;
    choices += fmt::format("{}{}", choices.empty() ? "" : ", ", shape.name);
  }
  fail("there is no shape '{}'; the shapes are {}", name, choices);
}

std::vector<TensorShape> list_tensors(const Shape& shape) {
  std::vector<TensorShape> tensors = {
      {"token_embd.weight", kWeights, {shape.width, shape.vocabulary}},
      {"output_norm.weight", kNorm, {shape.width}},
      {"output.weight", kWeights, {shape.width, shape.vocabulary}}};
  for (int layer = 0; layer < shape.layers; ++layer) LayerTensors{shape, layer, tensors}.add_all();
  return tensors;
}

gguf::Metadata describe(const Shape& shape) {
  gguf::Metadata metadata;
  metadata.set("general.architecture", std::string(shape.architecture));
  const auto set = [&](std::string_view key, auto value) {
    metadata.set(fmt::format("{}.{}", shape.architecture, key), value);
  };
  set("block_count", shape.layers);
  set("context_length", kContext);
  set("embedding_length", shape.width);
  set(shape.experts > 0 ? "expert_feed_forward_length" : "feed_forward_length", shape.feed_forward);
  set("attention.head_count", shape.heads);
  set("attention.head_count_kv", shape.kv_heads);
  set("attention.key_length", shape.head_size);
  set("attention.layer_norm_rms_epsilon", 1e-6F);
  if (shape.is_hybrid()) {
    set("full_attention_interval", kAttentionInterval);
    set("rope.dimension_count", kHybridRopeDimensions);
    set("ssm.conv_kernel", kConvolutionTaps);
    set("ssm.state_size", kDeltaHeadSize);
    set("ssm.group_count", shape.delta_key_heads);
    set("ssm.time_step_rank", shape.delta_value_heads);
    set("ssm.inner_size", shape.delta_value_heads * kDeltaHeadSize);
  }
  if (shape.experts > 0) {
    set("expert_count", shape.experts);
    set("expert_used_count", shape.experts_used);
    set("expert_shared_feed_forward_length", shape.feed_forward);
  }
  if (shape.is_rotated) declare_rotation(shape, metadata);
  return metadata;
}

}  // namespace ternd::bench
