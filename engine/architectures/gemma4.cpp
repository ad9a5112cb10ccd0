// Gemma 4 has Gemma 3's layers, but its sliding and full layers differ in their heads too, values
// are normalised, and scores are not scaled. The 26B has experts beside its dense networks. In E2B
// and E4B each layer has an input of its own, and the last layers read earlier layers' caches.

#include <cmath>

#include "engine/architectures/families.h"
#include "engine/base/error.h"

namespace ternd {
namespace {

constexpr std::string_view kSharedCachesKey = "attention.shared_kv_layers";

// Each of the last layers reads the cache of the last layer before them that is of its own kind.
void share_caches(const ModelKeys& keys, int sharing_layers, ModelSpec& model) {
  std::optional<int> last_of_kind[2];
  for (int layer = 0; layer < model.layer_count(); ++layer) {
    auto& attention = std::get<AttentionSpec>(model.layers[layer].mixer);
    std::optional<int>& source = last_of_kind[attention.window > 0 ? 1 : 0];
    if (layer < model.layer_count() - sharing_layers) {
      source = layer;
    } else if (source && model.layers[*source].attention()->kv_heads == attention.kv_heads) {
      attention.cache_layer = source;
    } else {
      fail("{} is {}, which leaves layer {} no cache of its kind to read",
           keys.name(kSharedCachesKey), sharing_layers, layer);
    }
  }
}

void describe_gemma4(const ModelKeys& keys, ModelSpec& model) {
  constexpr int kMaxLayerInputWidth = 4096;
  const std::vector<int> windows = keys.windows(std::nullopt);
  const auto kv_heads = keys.layer_counts("attention.head_count_kv", ModelKeys::kMaxHeads);
  const auto dense_widths = keys.layer_counts("feed_forward_length", ModelKeys::kMaxWidth);
  const int sharing_layers = keys.count_or_zero(kSharedCachesKey, keys.layers() - 1);
  model.layer_input_width =
      keys.count_or_zero("embedding_length_per_layer_input", kMaxLayerInputWidth);
  const bool joins_media = sharing_layers == 0 && model.layer_input_width == 0;

  FeedForwardSpec feed_forward;
  if (keys.is_nonzero("expert_count")) feed_forward = keys.routed_experts();
  feed_forward.gating = Gating::kGeluTanh;
  for (size_t layer = 0; layer < windows.size(); ++layer) {
    AttentionSpec attention = keys.attention(kv_heads[layer], windows[layer] > 0 ? "_swa" : "");
    attention.has_head_norms = attention.has_value_norm = true;
    attention.window = windows[layer];
    attention.joins_media = joins_media && attention.window > 0;
    attention.query_gain = std::sqrt(static_cast<float>(attention.head_size));
    feed_forward.width = dense_widths[layer];
    model.layers.push_back({attention, feed_forward, true});
  }
  share_caches(keys, sharing_layers, model);
  model.rope = keys.rope(keys.attention(1, ""));
  model.window_rope = keys.unscaled_rope(keys.attention(1, "_swa").head_size, "_swa");
  model.embedding_scale = std::sqrt(static_cast<float>(model.width));
  model.logit_cap = keys.logit_cap();
}

}  // namespace

const Family kGemma4{.name = "gemma4", .describe = describe_gemma4, .may_be_rotated = false};

}  // namespace ternd
