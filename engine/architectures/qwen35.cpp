// Qwen3.5, Qwen3.6 and Ternary Bonsai 2. Most layers are recurrent (Gated DeltaNet), and the rest,
// usually every fourth, have gated attention with normalised heads. Each then has a dense network
// or, in qwen35moe, routed experts and a shared one. An MTP block is one more attention layer.

#include "engine/architectures/families.h"
#include "engine/base/error.h"

namespace ternd {
namespace {

// A flag for each layer of the trunk. A file's own list may cover the MTP blocks too.
std::vector<bool> read_recurrent_flags(const ModelKeys& keys) {
  const std::string key = keys.name("attention.recurrent_layers");
  const int layers = keys.layers();
  std::vector<bool> flags;
  if (const gguf::Value* value = keys.metadata().find(key); value == nullptr) {
    const int interval = keys.count("full_attention_interval", ModelKeys::kMaxLayers, 4);
    for (int layer = 0; layer < layers; ++layer) flags.push_back((layer + 1) % interval != 0);
  } else if (const auto* booleans = std::get_if<std::vector<bool>>(value)) {
    flags = *booleans;
  } else {
    const std::vector<int64_t> integers = *keys.metadata().integers(key);
    flags.assign(integers.begin(), integers.end());
  }
  if (std::ssize(flags) != layers && std::ssize(flags) != layers + keys.mtp_blocks()) {
    fail("{} has {} flags for {} layers", key, flags.size(), layers);
  }
  flags.resize(layers);
  return flags;
}

DeltaNetSpec read_delta_net(const ModelKeys& keys) {
  keys.expect("ssm.conv_kernel", kConvolutionTaps);
  keys.expect("ssm.state_size", kDeltaHeadSize);
  const DeltaNetSpec heads{.key_heads = keys.count("ssm.group_count", ModelKeys::kMaxHeads),
                           .value_heads = keys.count("ssm.time_step_rank", ModelKeys::kMaxHeads)};
  keys.expect("ssm.inner_size", heads.value_heads * kDeltaHeadSize);
  if (heads.value_heads % heads.key_heads != 0) {
    fail("{} value heads cannot share {} key heads evenly", heads.value_heads, heads.key_heads);
  }
  return heads;
}

template <bool kHasExperts>
void describe_qwen35(const ModelKeys& keys, ModelSpec& model) {
  FeedForwardSpec feed_forward = kHasExperts ? keys.routed_experts() : keys.dense_network();
  if (kHasExperts) {
    feed_forward.width = keys.count("expert_shared_feed_forward_length", ModelKeys::kMaxWidth);
  }
  AttentionSpec attention = keys.attention();
  attention.has_head_norms = attention.is_gated = true;

  const LayerSpec attention_layer{attention, feed_forward};
  const LayerSpec recurrent_layer{read_delta_net(keys), feed_forward};
  for (const bool is_recurrent : read_recurrent_flags(keys)) {
    model.layers.push_back(is_recurrent ? recurrent_layer : attention_layer);
  }
  model.mtp_layer = attention_layer;
  model.rope = keys.rope(attention);
}

constexpr std::string_view kQwen35Norm = "post_attention_norm.weight";

}  // namespace

const Family kQwen35{"qwen35", describe_qwen35<false>, kQwen35Norm};
const Family kQwen35Moe{"qwen35moe", describe_qwen35<true>, kQwen35Norm};

}  // namespace ternd
