#include "engine/load/card_trial.h"

#include <algorithm>
#include <utility>

#include "engine/base/host.h"
#include "engine/load/memory_budget.h"

namespace ternd {
namespace {

// What the model takes of the card, if it is all there with a useful context.
std::optional<int64_t> whole_claim(const Device& card, int64_t room, const gguf::File& file,
                                   const MemoryOptions& memory, const DraftOptions& draft) try {
  const DeviceMemory devices[] = {{card.info, std::max<int64_t>(room, 0)},
                                  {cpu_device().info, total_memory_bytes()}};
  const ModelPlan plan = plan_model(file, memory, draft, devices);
  const bool is_sized = memory.context || memory.cache_tokens || memory.cache_bytes;
  const bool is_cramped =
      !is_sized && plan.memory.context < std::min(kUsefulContext, plan.spec.context);
  if (plan.memory.needs.layout.is_split() || (is_cramped && !plan.spec.is_encoder))
    return std::nullopt;
  const std::string names[] = {card.memory_name(), kRam};
  return memory_demand(plan, memory, names).at(names[0]).useful;
} catch (const DoesNotFit&) {
  return std::nullopt;
}

}  // namespace

CardTrial::CardTrial(Device card, int64_t free_bytes, std::function<void()> check)
    : card_(std::move(card)), free_bytes_(free_bytes), check_(std::move(check)) {}

std::optional<UserMessage> CardTrial::judge(const std::string& name, const gguf::File& file,
                                            const MemoryOptions& memory,
                                            const DraftOptions& draft) {
  claims_.erase(name);
  int64_t room = free_bytes_;
  for (const auto& [other, bytes] : claims_) room -= bytes;
  const std::optional<int64_t> claim = whole_claim(card_, room, file, memory, draft);
  if (!claim) {
    return fmt::format("the CPU is in use, since the whole model does not fit on {}; ",
                       card_.label()) +
           setting::kDevice + fmt::format(" {} gives the card a part of it", card_.memory_name());
  }
  try {
    if (check_) std::exchange(check_, nullptr)();
  } catch (const Error& error) {
    failure_ = "the CPU is in use: " + message_of(error);
  }
  if (!failure_) claims_[name] = *claim;
  return failure_;
}

}  // namespace ternd
