// Gemma 3. Five layers in six see only a window, and have a RoPE of their own. Heads are
// normalised, and so is what each half of a layer adds. A picture's rows see one another in every
// layer.

#include <cmath>

#include "engine/architectures/families.h"

namespace ternd {

static void describe_gemma3(const ModelKeys& keys, ModelSpec& model) {
  constexpr int kPeriod = 6;
  // No key says that the 27B divides its scores by the root of its width over its heads.
  constexpr int kLayersOf27B = 62;
  AttentionSpec attention = keys.attention();
  attention.has_head_norms = attention.joins_media = true;
  if (keys.layers() == kLayersOf27B) {
    attention.query_gain =
        std::sqrt(static_cast<float>(attention.query_width()) / static_cast<float>(model.width));
  }
  FeedForwardSpec feed_forward = keys.dense_network();
  feed_forward.gating = Gating::kGeluTanh;
  const bool has_windows = keys.is_nonzero("attention.sliding_window");
  for (const int window : has_windows ? keys.windows(kPeriod) : std::vector<int>(keys.layers())) {
    attention.window = window;
    model.layers.push_back({attention, feed_forward, true});
  }
  model.rope = keys.rope(attention);
  model.window_rope = keys.unscaled_rope(attention.head_size, "_swa");
  model.embedding_scale = std::sqrt(static_cast<float>(model.width));
  model.logit_cap = keys.logit_cap();
}

const Family kGemma3{.name = "gemma3", .describe = describe_gemma3, .may_be_rotated = false};

}  // namespace ternd
