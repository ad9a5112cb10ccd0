// gpt-oss. Every second layer sees only a window, each head's softmax has a sink, and every layer
// has experts with clamped gates. All of a layer's matrices have biases.

#include "engine/architectures/families.h"

namespace ternd {

static void describe_gpt_oss(const ModelKeys& keys, ModelSpec& model) {
  constexpr int kPeriod = 2;
  AttentionSpec attention = keys.attention();
  attention.has_biases = attention.has_sinks = true;
  FeedForwardSpec feed_forward = keys.routed_experts();
  feed_forward.experts.have_biases = true;
  feed_forward.gating = Gating::kClamped;
  for (const int window : keys.windows(kPeriod)) {
    attention.window = window;
    model.layers.push_back({attention, feed_forward});
  }
  model.rope = keys.rope(attention);
  model.rope.yarn_rounds_ends = false;
}

const Family kGptOss{.name = "gpt-oss",
                     .describe = describe_gpt_oss,
                     .feed_forward_norm = "post_attention_norm.weight",
                     .may_be_rotated = false};

}  // namespace ternd
