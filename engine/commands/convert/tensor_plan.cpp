#include "engine/commands/convert/tensor_plan.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>
#include <set>

#include "engine/base/error.h"
#include "engine/base/quote.h"

namespace ternd::convert {
namespace {

WeightType stored_type(const TensorSpec& tensor, WeightType wanted) {
  const TensorKind kind = tensor.kind();
  if (kind == TensorKind::kVector || kind == TensorKind::kSmallMatrix) return WeightType::kF32;
  return tensor.shape[0] % weight_format(wanted).block_weights == 0 ? wanted : WeightType::kF16;
}

// A checkpoint's RoPE always pairs values half a head apart. Where the GGUF file pairs neighbours,
// the rows of the queries and keys are reordered head by head.
int64_t interleaved_rows(const ModelSpec& model, const TensorSpec& tensor) {
  const bool is_rotated = tensor.role == TensorRole::kQuery || tensor.role == TensorRole::kKey;
  if (!is_rotated || !model.rope.pairs_adjacent) return 0;
  return model.layers[tensor.layer].attention()->head_size;
}

// A trunk's tensors have a prefix only if it was saved with a head, and old checkpoints have
// TensorFlow's names for a LayerNorm's.
std::string plain_tensor_name(std::string_view name) {
  for (const std::string_view prefix : {"model.", "text_model.", "bert.", "roberta."}) {
    if (name.starts_with(prefix)) name.remove_prefix(prefix.size());
  }
  const std::string stem(name.substr(0, name.rfind('.')));
  if (name.ends_with("LayerNorm.gamma")) return stem + ".weight";
  return name.ends_with("LayerNorm.beta") ? stem + ".bias" : std::string(name);
}

// Some checkpoints store a tied head a second time, and old ones their RoPE frequencies. An
// encoder's may have the heads that it was trained with.
bool is_redundant(const ModelSpec& model, std::string_view name) {
  if (name == "lm_head.weight" || name.ends_with(".rotary_emb.inv_freq")) return true;
  return model.is_encoder &&
         (name.starts_with("pooler.") || name.starts_with("cls.") || name.starts_with("lm_head."));
}

void refuse_left_over(const SourceModel& model, const Checkpoint& checkpoint,
                      const std::vector<PlannedTensor>& plan) {
  std::set<const SourceTensor*> used;
  for (const PlannedTensor& tensor : plan) used.insert(tensor.source);
  for (const auto& [name, tensor] : checkpoint.tensors()) {
    if (model.is_beside_projector && is_projector_tensor(name)) continue;
    if (!used.contains(&tensor) && !is_redundant(model.spec, plain_tensor_name(name))) {
      fail("tensor {} has no place in the model that config.json describes", quote(name));
    }
  }
}

// Sets the rows that are taken, if not all are, and returns the shape that the source must have.
std::vector<int64_t> pick_rows(const SourceModel& model, const TensorSpec& tensor,
                               std::vector<int64_t>& rows) {
  std::vector<int64_t> shape(tensor.shape.rbegin(), tensor.shape.rend());
  if (tensor.role == TensorRole::kPositions) {
    rows.resize(shape[0]);
    std::iota(rows.begin(), rows.end(), model.first_position);
    shape[0] += model.first_position;
  } else if (tensor.role == TensorRole::kScores && !model.answer_tokens.empty()) {
    rows = model.answer_tokens;
    shape[0] = model.spec.vocabulary;
  }
  return shape;
}

}  // namespace

bool is_projector_tensor(std::string_view name) {
  return name.starts_with("model.vision_model.") || name.starts_with("model.connector.");
}

int64_t PlannedTensor::rows() const {
  if (!picked_rows.empty()) return std::ssize(picked_rows);
  return std::ssize(source->data) / source_row_bytes();
}

int64_t PlannedTensor::source_row_bytes() const {
  return weight_format(source->type).row_bytes(source->shape.back());
}

std::vector<PlannedTensor> plan_tensors(const SourceModel& model, const Checkpoint& checkpoint,
                                        WeightType type) {
  std::map<std::string, const SourceTensor*> sources;
  for (const auto& [name, tensor] : checkpoint.tensors()) {
    sources.emplace(plain_tensor_name(name), &tensor);
  }
  std::vector<PlannedTensor> plan;
  for (const TensorSpec& tensor : model.spec.tensors) {
    const auto found = sources.find(plain_tensor_name(tensor.hf_name));
    if (found == sources.end()) fail("tensor {} is missing", quote(tensor.hf_name));
    plan.push_back({tensor.hf_name,
                    found->second,
                    {tensor.gguf_name, stored_type(tensor, type), tensor.shape},
                    interleaved_rows(model.spec, tensor)});
    const std::vector<int64_t> shape = pick_rows(model, tensor, plan.back().picked_rows);
    if (found->second->shape != shape) {
      fail("tensor {} has shape {}, but config.json implies {}", quote(tensor.hf_name),
           found->second->shape, shape);
    }
  }
  refuse_left_over(model, checkpoint, plan);
  return plan;
}

}  // namespace ternd::convert
