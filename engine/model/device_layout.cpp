#include "engine/model/device_layout.h"

#include <fmt/core.h>

namespace ternd {

int DeviceLayout::stage_of(int layer) const {
  int stage = 0;
  while (layer >= stages.at(stage).end_layer()) ++stage;
  return stage;
}

int DeviceLayout::device_of(const TensorSpec& tensor) const {
  if (tensor.role == TensorRole::kEmbedding) return stages[embedding_stage].device;
  if (tensor.role == TensorRole::kLayerInputTable ||
      tensor.role == TensorRole::kLayerInputProjection ||
      tensor.role == TensorRole::kLayerInputNorm) {
    return stages.front().device;
  }
  if (tensor.layer == kNoLayer) return stages.back().device;
  const Stage& stage = stages[stage_of(tensor.layer)];
  const bool is_of_experts = role_info(tensor.role).kind == TensorKind::kExperts ||
                             tensor.role == TensorRole::kExpertScales;
  const bool is_remote =
      is_of_experts && tensor.layer < stage.first_layer + stage.remote_expert_layers;
  return is_remote ? stage.expert_device : stage.device;
}

std::string describe_cpu_share(const DeviceLayout& layout) {
  const auto layers = [](int n) { return fmt::format("{} layer{}", n, n == 1 ? "" : "s"); };
  const int experts_alone = layout.stages.back().remote_expert_layers;
  if (experts_alone == 0) return layers(layout.cpu_layers());
  if (layout.cpu_layers() == 0) return "the experts of " + layers(experts_alone);
  return fmt::format("{} and the experts of {} more", layers(layout.cpu_layers()), experts_alone);
}

}  // namespace ternd
