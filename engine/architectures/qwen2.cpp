// Qwen2 and Qwen2.5: attention with biases on the queries, keys and values, and a dense network.

#include "engine/architectures/families.h"

namespace ternd {

static void describe_qwen2(const ModelKeys& keys, ModelSpec& model) {
  AttentionSpec attention = keys.attention();
  attention.has_biases = true;
  model.layers.assign(keys.layers(), {attention, keys.dense_network()});
  model.rope = keys.rope(attention);
}

const Family kQwen2{
    .name = "qwen2", .describe = describe_qwen2, .may_be_rotated = false, .can_be_converted = true};

}  // namespace ternd
