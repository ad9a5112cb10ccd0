#include "engine/model/device_layout.h"

#include <fmt/core.h>

#include <algorithm>

namespace ternd {
namespace {

std::string count_layers(int count) {
  return fmt::format("{} layer{}", count, count == 1 ? "" : "s");
}

}  // namespace

bool makes_layer_inputs(TensorRole role) {
  return role == TensorRole::kLayerInputTable || role == TensorRole::kLayerInputProjection ||
         role == TensorRole::kLayerInputNorm;
}

int DeviceLayout::stage_of(int layer) const {
  int stage = 0;
  while (layer >= stages.at(stage).end_layer()) ++stage;
  return stage;
}

int DeviceLayout::device_of(const TensorSpec& tensor) const {
  if (tensor.role == TensorRole::kEmbedding && tensor.layer == kNoLayer)
    return stages[embedding_stage].device;
  if (makes_layer_inputs(tensor.role)) return stages.front().device;
  if (tensor.layer == kNoLayer) return stages.back().device;
  const Stage& stage = stages[stage_of(tensor.layer)];
  const bool is_of_experts = role_info(tensor.role).kind == TensorKind::kExperts ||
                             tensor.role == TensorRole::kExpertScales;
  const bool is_remote =
      is_of_experts && tensor.layer < stage.first_layer + stage.remote_expert_layers;
  return is_remote ? stage.expert_device : stage.device;
}

std::vector<TensorSpec> DeviceLayout::tensors_of(const ModelSpec& model) const {
  std::vector<TensorSpec> tensors = model.tensors;
  for (const TensorSpec& tensor : model.tensors) {
    if (copies_embedding && tensor.role == TensorRole::kEmbedding) {
      tensors.emplace_back(tensor).layer = 0;
    }
  }
  return tensors;
}

int DeviceLayout::cpu_layers() const {
  return stages.size() > 1 && stages.front().device == devices - 1 ? stages.front().layers : 0;
}

int DeviceLayout::cpu_expert_layers() const {
  int layers = cpu_layers();
  for (const Stage& stage : stages) layers += stage.remote_expert_layers;
  return layers;
}

bool DeviceLayout::caches_experts() const {
  return std::ranges::any_of(stages, [](const Stage& each) { return each.expert_cache_bytes > 0; });
}

std::string describe_cpu_share(const DeviceLayout& layout) {
  const int whole = layout.cpu_layers();
  const int experts_alone = layout.cpu_expert_layers() - whole;
  if (experts_alone == 0) return count_layers(whole);
  if (whole == 0) return "the experts of " + count_layers(experts_alone);
  return fmt::format("{} and the experts of {} more", count_layers(whole), experts_alone);
}

std::string describe_cards(const DeviceLayout& layout, std::span<const std::string> names) {
  std::string text;
  for (const Stage& stage : layout.card_stages()) {
    text += text.empty() ? count_layers(stage.layers) : fmt::format(", {}", stage.layers);
    text += " on " + names[stage.device];
  }
  return text;
}

}  // namespace ternd
