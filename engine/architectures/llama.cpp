// Llama, and the models that keep its layers, such as SmolLM2: attention and a dense network.

#include "engine/architectures/families.h"

namespace ternd {

static void describe_llama(const ModelKeys& keys, ModelSpec& model) {
  const AttentionSpec attention = keys.attention();
  model.layers.assign(keys.layers(), {attention, keys.dense_network()});
  model.rope = keys.rope(attention);
  model.rope.pairs_adjacent = true;
}

const Family kLlama{
    .name = "llama", .describe = describe_llama, .can_be_converted = true, .has_llama3_rope = true};

}  // namespace ternd
