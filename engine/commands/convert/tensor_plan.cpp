#include "engine/commands/convert/tensor_plan.h"

#include <fmt/ranges.h>

#include <set>

#include "engine/base/error.h"
#include "engine/base/quote.h"

namespace ternd::convert {
namespace {

struct Expected {
  std::string source_name;
  std::string target_name;
  std::vector<int64_t> shape;  // [rows, columns]
  int64_t head_rows = 0;
};

std::vector<Expected> layer_tensors(const ModelShape& model) {
  const int64_t queries = model.heads * model.head_size;
  const int64_t keys = model.kv_heads * model.head_size;
  const int64_t head_rows = model.architecture.pairs_adjacent ? model.head_size : 0;
  std::vector<Expected> tensors = {
      {"input_layernorm.weight", "attn_norm.weight", {model.width}},
      {"self_attn.q_proj.weight", "attn_q.weight", {queries, model.width}, head_rows},
      {"self_attn.k_proj.weight", "attn_k.weight", {keys, model.width}, head_rows},
      {"self_attn.v_proj.weight", "attn_v.weight", {keys, model.width}},
      {"self_attn.o_proj.weight", "attn_output.weight", {model.width, queries}},
      {"post_attention_layernorm.weight", "ffn_norm.weight", {model.width}},
      {"mlp.gate_proj.weight", "ffn_gate.weight", {model.feed_forward, model.width}},
      {"mlp.up_proj.weight", "ffn_up.weight", {model.feed_forward, model.width}},
      {"mlp.down_proj.weight", "ffn_down.weight", {model.width, model.feed_forward}},
  };
  if (model.architecture.has_qkv_biases) {
    tensors.push_back({"self_attn.q_proj.bias", "attn_q.bias", {queries}});
    tensors.push_back({"self_attn.k_proj.bias", "attn_k.bias", {keys}});
    tensors.push_back({"self_attn.v_proj.bias", "attn_v.bias", {keys}});
  }
  if (model.architecture.has_head_norms) {
    tensors.push_back({"self_attn.q_norm.weight", "attn_q_norm.weight", {model.head_size}});
    tensors.push_back({"self_attn.k_norm.weight", "attn_k_norm.weight", {model.head_size}});
  }
  return tensors;
}

std::vector<Expected> model_tensors(const ModelShape& model) {
  std::vector<Expected> tensors = {
      {"model.embed_tokens.weight", "token_embd.weight", {model.vocabulary, model.width}}};
  for (int64_t layer = 0; layer < model.layers; ++layer) {
    for (Expected& tensor : layer_tensors(model)) {
      tensor.source_name.insert(0, fmt::format("model.layers.{}.", layer));
      tensor.target_name.insert(0, fmt::format("blk.{}.", layer));
      tensors.push_back(std::move(tensor));
    }
  }
  tensors.push_back({"model.norm.weight", "output_norm.weight", {model.width}});
  if (!model.tied_head) {
    tensors.push_back({"lm_head.weight", "output.weight", {model.vocabulary, model.width}});
  }
  return tensors;
}

WeightType stored_type(const std::vector<int64_t>& shape, WeightType wanted) {
  if (shape.size() == 1) return WeightType::kF32;
  return shape[1] % weight_format(wanted).block_weights == 0 ? wanted : WeightType::kF16;
}

void refuse_left_over(const Checkpoint& checkpoint, const std::vector<PlannedTensor>& plan) {
  std::set<const SourceTensor*> used;
  for (const PlannedTensor& tensor : plan) used.insert(tensor.source);
  for (const auto& [name, tensor] : checkpoint.tensors()) {
    // Some checkpoints store a tied head a second time, and old ones their RoPE frequencies.
    const bool redundant = name == "lm_head.weight" || name.ends_with(".rotary_emb.inv_freq");
    if (!redundant && !used.contains(&tensor)) {
      fail("tensor {} has no place in the model that config.json describes", quote(name));
    }
  }
}

}  // namespace

std::vector<PlannedTensor> plan_tensors(const ModelShape& model, const Checkpoint& checkpoint,
                                        WeightType type) {
  std::vector<PlannedTensor> plan;
  for (const auto& [source_name, target_name, shape, head_rows] : model_tensors(model)) {
    const auto found = checkpoint.tensors().find(source_name);
    if (found == checkpoint.tensors().end()) fail("tensor {} is missing", quote(source_name));
    if (found->second.shape != shape) {
      fail("tensor {} has shape {}, but config.json implies {}", quote(source_name),
           found->second.shape, shape);
    }
    plan.push_back({source_name,
                    &found->second,
                    {target_name, stored_type(shape, type), {shape.rbegin(), shape.rend()}},
                    head_rows});
  }
  refuse_left_over(checkpoint, plan);
  return plan;
}

}  // namespace ternd::convert
