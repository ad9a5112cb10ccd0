#include "engine/load/model_plan.h"

#include "engine/base/error.h"
#include "engine/load/load_candidates.h"

namespace ternd {
namespace {

struct NotedChoice {
  LoadCandidate choice;
  std::vector<std::string> notes;

  ModelPlan finish() const {
    MemoryPlan memory = choice.plan();
    if (choice.gpu_bytes)
      memory.ram_tier_pages = plan_ram_tier(memory, choice.options.ram_tier, choice.ram_bytes);
    return {choice.config, choice.draft, memory, notes};
  }
};

// What was asked for, and then the same with less and less of the speculation that was not.
std::vector<NotedChoice> list_fallbacks(NotedChoice next, bool is_optional) {
  std::vector<NotedChoice> fallbacks{next};
  while (is_optional && next.choice.verifies) {
    if (next.choice.draft.kind == DraftKind::kMtp) {
      next.choice.draft = {};
      next.notes.emplace_back("the MTP head is not loaded, since the model would not fit with it");
    } else {
      next.choice.verifies = false;
      next.notes.emplace_back("speculation is off, since the model would not fit with it");
    }
    fallbacks.push_back(next);
  }
  return fallbacks;
}

std::optional<NotedChoice> first_that_fits_split(const std::vector<NotedChoice>& fallbacks) {
  for (const NotedChoice& fallback : fallbacks) {
    const std::optional<LoadCandidate> choice = fallback.choice.spill();
    if (!choice) continue;
    NotedChoice split{*choice, fallback.notes};
    split.notes.push_back(fmt::format(
        "the model does not fit in the GPU's memory, so the CPU computes {} (as with {}), which is "
        "much slower; -ngl all refuses instead, and says what else would fit",
        describe_cpu_share(choice->layout()), choice->placement_flags()));
    return split;
  }
  return std::nullopt;
}

}  // namespace

ModelPlan plan_model(const gguf::File& file, const MemoryOptions& memory,
                     const DraftOptions& speculation, int64_t ram_bytes,
                     std::optional<int64_t> gpu_bytes) {
  const ModelConfig config = read_model_config(file);
  if (is_only_mtp_head(file, config)) {
    fail("the file holds only an MTP head; pass it with -md, and its model with -m");
  }
  NotedChoice asked{{&file, config, ram_bytes, gpu_bytes, memory,
                     choose_draft(file, config, speculation), speculation.verifies}};
  const bool has_experts = config.experts.count > 0;
  if (gpu_bytes && !has_experts && memory.cpu_expert_layers > 0) {
    asked.notes.emplace_back("--n-cpu-moe is ignored, since the model has no experts");
  }
  const std::vector<NotedChoice> fallbacks = list_fallbacks(asked, speculation.is_optional());
  for (const NotedChoice& fallback : fallbacks) {
    if (fallback.choice.try_plan()) return fallback.finish();
  }

  const bool may_spill =
      gpu_bytes && !memory.gpu_layers && !(has_experts && memory.cpu_expert_layers);
  if (const auto split = may_spill ? first_that_fits_split(fallbacks) : std::nullopt)
    return split->finish();
  try {
    return fallbacks.back().finish();
  } catch (const DoesNotFit& error) {
    if (!gpu_bytes) throw;
    throw DoesNotFit(error.figures, describe_remedies(fallbacks.back().choice));
  }
}

}  // namespace ternd
