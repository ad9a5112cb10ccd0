#include "engine/load/card_trial.h"

#include <utility>

#include "engine/base/host.h"
#include "engine/load/memory_budget.h"

namespace ternd {

CardTrial::CardTrial(std::function<int64_t(const Device&)> free_bytes,
                     std::function<void(const Device&)> check)
    : free_bytes_(std::move(free_bytes)), check_(std::move(check)) {}

int64_t CardTrial::room_on(const Device& device) {
  if (!device.is_gpu()) return total_memory_bytes();
  const std::string name = device.memory_name();
  if (!free_.bytes.contains(name)) free_.bytes.emplace(name, free_bytes_(device));
  int64_t room = free_.on(name);
  for (const auto& [model, claim] : claims_) room -= claim.on(name);
  return room;
}

std::optional<UserMessage> CardTrial::judge(const std::string& name, const DeviceChoice& choice,
                                            const AskedModel& model) {
  claims_.erase(name);
  const MemoryGauge gauge{[this](const Device& device) { return room_on(device); }};
  const std::vector<Device> cards = choose_cards(choice, model, gauge);
  const std::optional<ModelPlan> plan = plan_if_roomy(model, cards, gauge);
  if (!plan || plan->memory.needs.layout.is_split()) {
    std::string labels;
    std::string names;
    for (const Device& card : cards) {
      labels += (labels.empty() ? "" : " and ") + card.label();
      names += (names.empty() ? "" : ",") + card.memory_name();
    }
    return fmt::format("the CPU is in use, since the whole model does not fit on {}; ", labels) +
           setting::kDevice +
           fmt::format(" {} gives the card{} a part of it", names, cards.size() > 1 ? "s" : "");
  }
  for (const Device& card : cards) {
    const auto [failure, is_new] = failures_.try_emplace(card.memory_name());
    try {
      if (is_new) check_(card);
    } catch (const Error& error) {
      failure->second = "the CPU is in use: " + message_of(error);
    }
    if (failure->second) return failure->second;
  }
  claims_[name] =
      bytes_of(memory_demand(*plan, model.memory, plan->memory.memory_names), &MemoryClaim::useful);
  return std::nullopt;
}

}  // namespace ternd
