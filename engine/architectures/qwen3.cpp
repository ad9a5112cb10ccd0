// Qwen3: attention whose queries and keys are normalised head by head, and then a dense network or,
// in qwen3moe, routed experts.

#include "engine/architectures/families.h"

namespace ternd {

template <bool kHasExperts>
static void describe_qwen3(const ModelKeys& keys, ModelSpec& model) {
  AttentionSpec attention = keys.attention();
  attention.has_head_norms = true;
  model.layers.assign(keys.layers(),
                      {attention, kHasExperts ? keys.routed_experts() : keys.dense_network()});
  model.rope = keys.rope(attention);
}

const Family kQwen3{.name = "qwen3",
                    .describe = describe_qwen3<false>,
                    .can_be_converted = true,
                    .default_head_size = 128};
const Family kQwen3Moe{.name = "qwen3moe", .describe = describe_qwen3<true>};

}  // namespace ternd
