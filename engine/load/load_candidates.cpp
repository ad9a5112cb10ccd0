#include "engine/load/load_candidates.h"

#include <fmt/format.h>

#include <algorithm>
#include <vector>

#include "engine/load/draft_loader.h"

namespace ternd {
namespace {

// What a split that is ours to choose leaves room for, if it can.
constexpr int kUsefulContext = 16384;

// False once the GPU has only the output head.
bool leave_more_to_cpu(LoadCandidate& choice) {
  const DeviceLayout layout = choice.layout();
  const int layers = choice.config.layers;
  if (layout.cpu_layers == layers) return false;
  if (choice.config.experts.count > 0 && layout.cpu_expert_layers < layers) {
    choice.options.cpu_expert_layers = std::max(layout.cpu_expert_layers, layout.cpu_layers) + 1;
  } else {
    choice.options.gpu_layers = layers - layout.cpu_layers;
  }
  return true;
}

std::optional<LoadCandidate> spill_until(LoadCandidate choice, int least_context) {
  while (leave_more_to_cpu(choice)) {
    const std::optional<MemoryPlan> plan = choice.try_plan();
    if (plan && plan->context >= least_context) return choice;
  }
  return std::nullopt;
}

// The largest value that fits, for whichever flag sets the size of the cache.
std::optional<std::string> smaller_cache_flag(const LoadCandidate& choice) {
  LoadCandidate smaller = choice;
  MemoryOptions& options = smaller.options;
  options.cache_bytes.reset();
  options.cache_tokens.reset();
  options.context.reset();
  const std::optional<MemoryPlan> plan = smaller.try_plan();
  if (!plan) return std::nullopt;

  const MemoryNeeds& needs = plan->needs;
  std::string flag;
  options = choice.options;
  if (options.cache_bytes) {
    const int64_t mebibytes = plan->pages * needs.total_page_bytes() >> 20;
    options.cache_bytes = mebibytes << 20;
    flag = fmt::format("--cache-memory {}MiB", mebibytes);
  } else if (options.cache_tokens) {
    const int pages =
        plan->pages - options.slots * (needs.sequence_pages() + needs.snapshot_pages());
    if (pages <= 0) return std::nullopt;
    options.cache_tokens = int64_t{pages} * kPageTokens;
    flag = fmt::format("--kv-cache-tokens {}", *options.cache_tokens);
  } else {
    options.context = plan->context;
    flag = fmt::format("-c {}", plan->context);
  }
  return smaller.try_plan() ? std::optional(flag) : std::nullopt;
}

std::optional<std::string> smaller_type_flag(LoadCandidate choice) {
  for (const CacheType type : {CacheType::kQ8_0, CacheType::kTurbo4, CacheType::kTurbo3}) {
    choice.options.key_type = choice.options.value_type = type;
    if (choice.try_plan()) return fmt::format("--kv-cache-type {}", cache_type_name(type));
  }
  return std::nullopt;
}

bool fits_without_draft(LoadCandidate choice) {
  choice.draft = {};
  return choice.try_plan().has_value();
}

}  // namespace

DeviceLayout LoadCandidate::layout() const {
  if (!gpu_bytes) return {};
  const int layers = config.layers;
  const int cpu_layers =
      std::clamp(layers + 1 - options.gpu_layers.value_or(layers + 1), 0, layers);
  // Otherwise the output head, or an MTP head, reads the table on the GPU.
  const bool only_embeds =
      file->find_tensor("output.weight") != nullptr && draft.kind != DraftKind::kMtp;
  return {.step_tokens = kGpuStepTokens,
          .cpu_layers = cpu_layers,
          .cpu_expert_layers = config.experts.count > 0
                                   ? std::min(options.cpu_expert_layers.value_or(0), layers)
                                   : 0,
          .cpu_embedding = cpu_layers > 0 && only_embeds};
}

MemoryPlan LoadCandidate::plan() const {
  const DeviceLayout devices = layout();
  const DraftNeeds drafter = draft_needs(draft, config, options, devices.step_tokens);
  return plan_memory(memory_needs(*file, config, options, verifies, drafter, devices), config,
                     options, ram_bytes, gpu_bytes);
}

std::optional<MemoryPlan> LoadCandidate::try_plan() const {
  try {
    return plan();
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::optional<LoadCandidate> LoadCandidate::spill() const {
  if (auto roomy = spill_until(*this, std::min(kUsefulContext, config.context))) return roomy;
  return spill_until(*this, 0);
}

std::string LoadCandidate::placement_flags() const {
  const DeviceLayout devices = layout();
  std::vector<std::string> flags;
  if (devices.cpu_layers > 0)
    flags.push_back(fmt::format("-ngl {}", config.layers + 1 - devices.cpu_layers));
  if (devices.has_experts_apart())
    flags.push_back(fmt::format("--n-cpu-moe {}", devices.cpu_expert_layers));
  return fmt::format("{}", fmt::join(flags, " "));
}

std::string describe_remedies(const LoadCandidate& choice) {
  std::vector<std::string> remedies;
  if (const auto flag = smaller_cache_flag(choice)) remedies.push_back("with " + *flag);
  if (const auto flag = smaller_type_flag(choice)) remedies.push_back("with " + *flag);
  if (fits_without_draft(choice)) remedies.emplace_back("without the draft");
  // It may be the RAM that is short, so the search starts again from the whole model on the GPU.
  LoadCandidate unplaced = choice;
  unplaced.options.gpu_layers.reset();
  unplaced.options.cpu_expert_layers.reset();
  if (unplaced.try_plan()) {
    remedies.emplace_back("without -ngl and --n-cpu-moe");
  } else if (const auto split = unplaced.spill()) {
    remedies.push_back("with " + split->placement_flags());
  }
  if (remedies.empty())
    return "no split between the GPU and RAM fits either: use a smaller model, quantization or "
           "cache";
  return fmt::format("it would fit {}", fmt::join(remedies, ", or "));
}

}  // namespace ternd
