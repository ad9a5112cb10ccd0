#include "engine/commands/convert/tensor_plan.h"

#include <fmt/ranges.h>

#include <set>

#include "engine/base/error.h"
#include "engine/base/quote.h"

namespace ternd::convert {
namespace {

WeightType stored_type(const TensorSpec& tensor, WeightType wanted) {
  if (tensor.kind() == TensorKind::kVector) return WeightType::kF32;
  return tensor.shape[0] % weight_format(wanted).block_weights == 0 ? wanted : WeightType::kF16;
}

// A checkpoint's RoPE always pairs values half a head apart. Where the GGUF file pairs neighbours,
// the rows of the queries and keys are reordered head by head.
int64_t interleaved_rows(const ModelSpec& model, const TensorSpec& tensor) {
  const bool is_rotated = tensor.role == TensorRole::kQuery || tensor.role == TensorRole::kKey;
  if (!is_rotated || !model.rope.pairs_adjacent) return 0;
  return model.layers[tensor.layer].attention()->head_size;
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

std::vector<PlannedTensor> plan_tensors(const ModelSpec& model, const Checkpoint& checkpoint,
                                        WeightType type) {
  std::vector<PlannedTensor> plan;
  for (const TensorSpec& tensor : model.tensors) {
    const auto found = checkpoint.tensors().find(tensor.hf_name);
    if (found == checkpoint.tensors().end()) fail("tensor {} is missing", quote(tensor.hf_name));
    const std::vector<int64_t> shape(tensor.shape.rbegin(), tensor.shape.rend());
    if (found->second.shape != shape) {
      fail("tensor {} has shape {}, but config.json implies {}", quote(tensor.hf_name),
           found->second.shape, shape);
    }
    plan.push_back({tensor.hf_name,
                    &found->second,
                    {tensor.gguf_name, stored_type(tensor, type), tensor.shape},
                    interleaved_rows(model, tensor)});
  }
  refuse_left_over(checkpoint, plan);
  return plan;
}

}  // namespace ternd::convert
