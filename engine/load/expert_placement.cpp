#include "engine/load/expert_placement.h"

#include <algorithm>

#include "engine/model/expert_cache_plan.h"

namespace ternd {
namespace {

// A step with an expert cache holds so many of the device's usual chunks, which share its copies.
constexpr int kChunksForEachCopy = 8;

int64_t least_cache_bytes(const gguf::File& file, const ModelSpec& model) {
  return least_expert_cache_bytes(file, model, {.layers = model.layer_count()});
}

}  // namespace

std::optional<std::string> expert_cache_obstacle(const ModelSpec& model,
                                                 std::span<const DeviceMemory> devices) {
  if (model.experts().count == 0) return "the model has no experts";
  if (devices[kMainDevice].info.shares_ram) return "the device has no memory of its own";
  return std::nullopt;
}

int64_t least_expert_cache_mebibytes(const gguf::File& file, const ModelSpec& model) {
  return divide_up<int64_t>(least_cache_bytes(file, model), 1 << 20);
}

void check_expert_cache(const gguf::File& file, const ModelSpec& model,
                        const MemoryOptions& options) {
  if (options.cpu_expert_layers > 0) {
    throw SettingError(setting::kExpertCache + " has the GPU compute the experts, and " +
                       setting::kCpuExpertLayers + " the CPU; give only one of them");
  }
  if (options.expert_cache_bytes >= least_cache_bytes(file, model)) return;
  throw SettingError(setting::kExpertCache +
                     fmt::format(" must hold one layer's experts: for this model, at least {}MiB",
                                 least_expert_cache_mebibytes(file, model)));
}

void add_expert_caches(const gguf::File& file, const ModelSpec& model, int64_t bytes,
                       std::span<const DeviceMemory> devices, DeviceLayout& layout) {
  for (Stage& stage : layout.stages) {
    if (devices[stage.device].info.shares_ram) continue;
    stage.expert_cache_bytes = bytes;
    if (plan_expert_cache(file, model, stage).layers.empty()) stage.expert_cache_bytes = 0;
  }
  if (!layout.caches_experts()) return;
  layout.step_tokens =
      std::max(layout.step_tokens, kChunksForEachCopy * devices[kMainDevice].info.step_tokens);
}

void count_expert_caches(const gguf::File& file, const ModelSpec& model, MemoryNeeds& needs) {
  for (const Stage& stage : needs.layout.stages) {
    const ExpertCachePlan plan = plan_expert_cache(file, model, stage);
    if (plan.layers.empty()) continue;
    DeviceNeeds& card = needs.devices[stage.device];
    const int64_t scratch_bytes = large_step_scratch_bytes(needs.layout.step_tokens);
    card.weight_bytes += plan.card_bytes() - plan.expert_bytes();
    card.scratch_bytes += scratch_bytes;
    needs.devices.back().weight_bytes += plan.expert_bytes();
    needs.scratch_bytes += scratch_bytes;
    needs.expert_cache_bytes += plan.card_bytes();
    needs.pinned_expert_bytes += plan.expert_bytes();
  }
}

}  // namespace ternd
