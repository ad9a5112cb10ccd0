#include "engine/load/card_choice.h"

#include <algorithm>

namespace ternd {

std::vector<Device> with_cpu(std::vector<Device> devices) {
  if (devices.front().is_gpu()) devices.push_back(cpu_device());
  return devices;
}

std::vector<DeviceMemory> measure_devices(const std::vector<Device>& devices,
                                          const MemoryGauge& gauge) {
  std::vector<DeviceMemory> memory;
  for (const Device& device : with_cpu(devices)) {
    memory.push_back({device.info, std::max<int64_t>(gauge.bytes(device), 0), gauge.is_allotted,
                      device.memory_name(), device.share});
  }
  return memory;
}

std::optional<ModelPlan> plan_if_roomy(const AskedModel& model, const std::vector<Device>& cards,
                                       const MemoryGauge& gauge) try {
  constexpr int kEveryLayer = 1 << 20;
  MemoryOptions memory = model.memory;
  memory.gpu_layers = memory.gpu_layers.value_or(kEveryLayer);
  ModelPlan plan =
      plan_model(model.file, memory, model.draft, measure_devices(cards, gauge), model.projector);
  const bool is_sized = memory.context || memory.cache_tokens || memory.cache_bytes;
  if (is_sized || plan.spec.is_encoder) return plan;
  if (plan.memory.context < std::min(kUsefulContext, plan.spec.context)) return std::nullopt;
  return plan;
} catch (const DoesNotFit&) {
  return std::nullopt;
}

std::vector<Device> choose_cards(const DeviceChoice& choice, const AskedModel& model,
                                 const MemoryGauge& gauge) {
  std::vector<Device> cards = choice.all();
  if (!choice.may_choose || cards.size() == 1) return cards;
  for (const Device& card : cards) {
    if (plan_if_roomy(model, {card}, gauge)) return {card};
  }
  std::erase_if(cards, [&](const Device& card) {
    return usable_bytes(measure_devices({card}, gauge).front(), model.memory) <= 0;
  });
  if (cards.empty()) return {choice.device};
  // The others are left out one by one, the smallest first.
  while (cards.size() > 2) {
    std::vector<Device> fewer = cards;
    fewer.erase(std::ranges::min_element(fewer.begin() + 1, fewer.end(), {}, gauge.bytes));
    if (!plan_if_roomy(model, fewer, gauge)) break;
    cards = std::move(fewer);
  }
  return cards;
}

}  // namespace ternd
