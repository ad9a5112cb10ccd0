#include "engine/model/device_layout.h"

#include <fmt/core.h>

namespace ternd {
namespace {

ModelConfig layer_range(ModelConfig config, int first, int count) {
  const auto begin = config.is_recurrent.begin() + first;
  config.is_recurrent = std::vector<bool>(begin, begin + count);
  config.layers = count;
  return config;
}

std::string count_of_layers(int count) {
  return fmt::format("{} layer{}", count, count == 1 ? "" : "s");
}

}  // namespace

bool DeviceLayout::leaves_on_cpu(std::string_view tensor) const {
  const std::optional<int> layer = layer_of_tensor(tensor);
  if (!layer) return cpu_embedding && tensor == "token_embd.weight";
  return *layer < cpu_layers || (*layer < cpu_expert_layers && tensor.ends_with("_exps.weight"));
}

ModelConfig DeviceLayout::cpu_part(const ModelConfig& config) const {
  ModelConfig part = layer_range(config, 0, cpu_layers);
  part.vocabulary = 0;  // it has no output head
  return part;
}

ModelConfig DeviceLayout::main_part(const ModelConfig& config) const {
  return layer_range(config, cpu_layers, config.layers - cpu_layers);
}

std::string describe_cpu_share(const DeviceLayout& layout) {
  if (!layout.has_experts_apart()) return count_of_layers(layout.cpu_layers);
  if (layout.cpu_layers == 0) return "the experts of " + count_of_layers(layout.cpu_expert_layers);
  return fmt::format("{} and the experts of {} more", count_of_layers(layout.cpu_layers),
                     layout.cpu_expert_layers - layout.cpu_layers);
}

}  // namespace ternd
