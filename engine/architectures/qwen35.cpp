// Qwen3.5, Qwen3.6 and Ternary Bonsai 2. Most layers are recurrent (Gated DeltaNet), and the rest,
// usually every fourth, have gated attention with normalised heads. Each then has a dense network
// or, in qwen35moe, routed experts and a shared one. An MTP block is one more attention layer.

#include <algorithm>

#include "engine/architectures/families.h"
#include "engine/base/error.h"

namespace ternd {
namespace {

std::vector<bool> read_recurrent_flags(const ModelKeys& keys) {
  constexpr std::string_view kKey = "attention.recurrent_layers";
  if (keys.metadata().find(keys.name(kKey)) != nullptr) return keys.layer_flags(kKey);
  const int interval = keys.count("full_attention_interval", ModelKeys::kMaxLayers, 4);
  std::vector<bool> flags(keys.layers());
  for (size_t layer = 0; layer < flags.size(); ++layer) flags[layer] = (layer + 1) % interval != 0;
  return flags;
}

// The sections count the pairs that follow time, a picture's lines and its columns.
std::array<int, 2> read_grid_pairs(const ModelKeys& keys) {
  const std::string key = keys.name("rope.dimension_sections");
  const std::optional<std::vector<int64_t>> sections = keys.metadata().integers(key);
  if (!sections) return {};
  const auto is_count = [](int64_t pairs) { return pairs >= 0 && pairs <= ModelKeys::kMaxWidth; };
  if (sections->size() < 3 || !std::ranges::all_of(*sections, is_count)) {
    fail("{} is not a list of three or more counts of pairs", key);
  }
  return {static_cast<int>((*sections)[1]), static_cast<int>((*sections)[2])};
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
  model.rope.grid_pairs = read_grid_pairs(keys);
}

constexpr std::string_view kQwen35Norm = "post_attention_norm.weight";

}  // namespace

const Family kQwen35{"qwen35", describe_qwen35<false>, kQwen35Norm};
const Family kQwen35Moe{"qwen35moe", describe_qwen35<true>, kQwen35Norm};

}  // namespace ternd
