#include "engine/load/model_plan.h"

#include <algorithm>
#include <optional>

#include "engine/load/draft_loader.h"
#include "engine/load/encoder_plan.h"
#include "engine/load/expert_placement.h"
#include "engine/load/layer_deal.h"

namespace ternd {
namespace {

// One way to load a model into the memory at hand, which may or may not fit.
struct LoadCandidate {
  const gguf::File* file = nullptr;
  const ModelSpec* model = nullptr;
  std::span<const DeviceMemory> devices;
  MemoryOptions options;  // whatever they do not leave to the CPU is on the GPUs
  DraftSource draft;
  bool verifies = false;
  std::vector<UserMessage> notes;  // for the log: how it departs from what was asked for, and why
  std::optional<ProjectorPlan> projector;

  bool can_split() const { return devices.size() > 1; }
  bool main_reads_embedding() const {
    return has_tied_head(*file) || draft.head_file() != nullptr || draft.dflash;
  }
  DeviceLayout place_layers() const;
  // The same with any expert cache, before the main device's layers are dealt among the GPUs.
  DeviceLayout layout() const;

  MemoryPlan plan() const;                     // throws an Error that says why it does not fit
  std::optional<MemoryPlan> try_plan() const;  // returns nothing instead

  // Leaves more and more to the CPU, experts before layers, and returns the first candidate that
  // fits. One that has room for a useful context is preferred.
  std::optional<LoadCandidate> spill() const;

  // The settings, with their values, that ask for this candidate's split.
  UserMessage split_settings() const;
};

template <typename Value>
UserMessage set_to(SettingName name, const Value& value) {
  return name + fmt::format(" {}", value);
}

// Returns false once the main device has only the output head.
bool leave_more_to_cpu(LoadCandidate& candidate) {
  const DeviceLayout layout = candidate.layout();
  const int layers = candidate.model->layer_count();
  if (layout.cpu_layers() == layers) return false;
  if (candidate.model->experts().count > 0 && layout.cpu_expert_layers() < layers) {
    candidate.options.cpu_expert_layers = layout.cpu_expert_layers() + 1;
  } else {
    candidate.options.gpu_layers = layers - layout.cpu_layers();
  }
  return true;
}

std::optional<LoadCandidate> spill_until(LoadCandidate candidate, int least_context) {
  while (leave_more_to_cpu(candidate)) {
    const std::optional<MemoryPlan> plan = candidate.try_plan();
    if (plan && plan->context >= least_context) return candidate;
  }
  return std::nullopt;
}

// The largest value that fits, for whichever setting gives the size of the cache.
std::optional<UserMessage> smaller_cache(const LoadCandidate& candidate) {
  LoadCandidate smaller = candidate;
  MemoryOptions& options = smaller.options;
  options.cache_bytes.reset();
  options.cache_tokens.reset();
  options.context.reset();
  const std::optional<MemoryPlan> plan = smaller.try_plan();
  if (!plan) return std::nullopt;

  const MemoryNeeds& needs = plan->needs;
  UserMessage change;
  options = candidate.options;
  if (options.cache_bytes) {
    const int64_t mebibytes = plan->pages * needs.total_page_bytes() >> 20;
    options.cache_bytes = mebibytes << 20;
    change = set_to(setting::kCacheMemory, mebibytes) + "MiB";
  } else if (options.cache_tokens) {
    const int64_t pages = needs.token_pages_in(plan->pages, options.slots, true);
    if (pages <= 0) return std::nullopt;
    options.cache_tokens = pages * kPageTokens;
    change = set_to(setting::kCacheTokens, *options.cache_tokens);
  } else {
    options.context = plan->context;
    change = set_to(setting::kContext, plan->context);
  }
  return smaller.try_plan() ? std::optional(change) : std::nullopt;
}

std::optional<UserMessage> smaller_cache_type(LoadCandidate candidate) {
  for (const CacheType type : {CacheType::kQ8_0, CacheType::kTurbo4, CacheType::kTurbo3}) {
    candidate.options.key_type = candidate.options.value_type = type;
    if (candidate.try_plan()) return set_to(setting::kCacheType, cache_type_name(type));
  }
  return std::nullopt;
}

// The largest that fits beside a useful context, or else beside any.
std::optional<UserMessage> largest_expert_cache(LoadCandidate candidate) {
  if (expert_cache_obstacle(*candidate.model, candidate.devices)) return std::nullopt;
  const int64_t least = least_expert_cache_mebibytes(*candidate.file, *candidate.model);
  candidate.options.cpu_expert_layers.reset();
  const auto context_with = [&](int64_t mebibytes) {
    candidate.options.expert_cache_bytes = mebibytes << 20;
    const std::optional<MemoryPlan> plan = candidate.try_plan();
    return plan && plan->needs.layout.caches_experts() ? plan->context : 0;
  };
  const int context = std::min(context_with(least), kUsefulContext);
  if (context == 0) return std::nullopt;
  int64_t mebibytes = least;
  for (int64_t step = 1 << 17; step > 0; step /= 2) {
    if (context_with(mebibytes + step) >= context) mebibytes += step;
  }
  return set_to(setting::kExpertCache, mebibytes) + "MiB";
}

bool fits_without_draft(LoadCandidate candidate) {
  candidate.draft = {};
  return candidate.try_plan().has_value();
}

bool fits_without_shares(LoadCandidate candidate) {
  std::vector<DeviceMemory> devices(candidate.devices.begin(), candidate.devices.end());
  for (DeviceMemory& device : devices) device.share = 0;
  candidate.devices = devices;
  return candidate.try_plan().has_value();
}

DeviceLayout LoadCandidate::place_layers() const {
  const int cpu = static_cast<int>(devices.size()) - 1;
  const int layers = model->layer_count();
  auto layout =
      DeviceLayout::on_one_device(layers, largest_step(*model, devices[kMainDevice].info));
  if (projector && model->joins_media()) {
    layout.step_tokens = std::max(layout.step_tokens, projector->format.most_tokens());
  }
  layout.devices = static_cast<int>(devices.size());
  if (!can_split()) return layout;

  const int cpu_layers = model->next_stage_start(
      std::clamp(layers + 1 - options.gpu_layers.value_or(layers + 1), 0, layers));
  const int expert_layers = model->experts().count > 0 ? options.cpu_expert_layers.value_or(0) : 0;
  layout.stages = {
      {.first_layer = cpu_layers,
       .layers = layers - cpu_layers,
       .expert_device = cpu,
       .remote_expert_layers = std::clamp(expert_layers, cpu_layers, layers) - cpu_layers}};
  if (cpu_layers == 0) return layout;
  layout.stages.insert(layout.stages.begin(), {.device = cpu, .layers = cpu_layers});
  layout.embedding_stage = main_reads_embedding() ? 1 : 0;
  return layout;
}

DeviceLayout LoadCandidate::layout() const {
  DeviceLayout layout = place_layers();
  add_expert_caches(*file, *model, options.expert_cache_bytes, devices, layout);
  return layout;
}

MemoryPlan LoadCandidate::plan() const {
  const DraftNeeds drafter = draft_needs(draft, *model, options, layout().step_tokens);
  DealtModel dealt{*file, *model, options, drafter, verifies, main_reads_embedding()};
  if (projector && projector->device == kMainDevice) {
    dealt.projector_bytes = projector->weight_bytes + projector->scratch_bytes;
  }
  DeviceLayout stages = deal_layers(dealt, layout(), devices);
  add_expert_caches(*file, *model, options.expert_cache_bytes, devices, stages);
  if (options.expert_cache_bytes > 0 && !stages.caches_experts()) {
    LoadCandidate resident = *this;
    resident.options.expert_cache_bytes = 0;
    return resident.plan();
  }
  MemoryNeeds needs = memory_needs(*file, *model, options, stages, verifies, drafter);
  if (projector) {
    needs.weight_bytes += projector->weight_bytes;
    needs.scratch_bytes += projector->scratch_bytes;
    needs.devices[projector->device].weight_bytes += projector->weight_bytes;
    needs.devices[projector->device].scratch_bytes += projector->scratch_bytes;
  }
  return plan_memory(needs, model->context, options, devices);
}

std::optional<MemoryPlan> LoadCandidate::try_plan() const {
  try {
    return plan();
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::optional<LoadCandidate> LoadCandidate::spill() const {
  if (auto roomy = spill_until(*this, std::min(kUsefulContext, model->context))) return roomy;
  return spill_until(*this, 0);
}

UserMessage LoadCandidate::split_settings() const {
  const DeviceLayout split = layout();
  UserMessage layers = set_to(setting::kGpuLayers, model->layer_count() + 1 - split.cpu_layers());
  UserMessage experts = set_to(setting::kCpuExpertLayers, split.cpu_expert_layers());
  if (split.cpu_layers() == 0) return experts;
  if (split.cpu_layers() == split.cpu_expert_layers()) return layers;
  return layers + " " + experts;
}

// For a candidate that does not fit: the changes of settings, each tried, with which it would.
// `asked` is the same with all its speculation, which an expert cache should leave room for.
UserMessage describe_remedies(const LoadCandidate& candidate, const LoadCandidate& asked) {
  UserMessage remedies;
  const auto add = [&](const UserMessage& remedy) {
    remedies = remedies + (remedies.parts.empty() ? "it would fit " : ", or ") + remedy;
  };
  if (const auto change = smaller_cache(candidate)) add("with " + *change);
  if (const auto change = smaller_cache_type(candidate)) add("with " + *change);
  if (fits_without_draft(candidate)) add("without the draft");
  if (fits_without_shares(candidate)) add(UserMessage("without ") + setting::kTensorSplit);
  const auto instead_of = [](bool is_given, SettingName name) {
    return is_given ? " in place of " + name : UserMessage();
  };
  const bool has_expert_cache = candidate.options.expert_cache_bytes > 0;
  if (const auto change = largest_expert_cache(asked)) {
    add("with " + *change +
        instead_of(candidate.options.cpu_expert_layers > 0, setting::kCpuExpertLayers));
  }
  // It may be the RAM that is short, so the search starts again from the whole model on the GPU.
  LoadCandidate unsplit = candidate;
  unsplit.options.gpu_layers.reset();
  unsplit.options.cpu_expert_layers.reset();
  unsplit.options.expert_cache_bytes = 0;
  if (unsplit.try_plan()) {
    add("without " + setting::kGpuLayers + " and " +
        (has_expert_cache ? setting::kExpertCache : setting::kCpuExpertLayers));
  } else if (const auto split = unsplit.spill()) {
    add("with " + split->split_settings() + instead_of(has_expert_cache, setting::kExpertCache));
  }
  if (!remedies.parts.empty()) return remedies;
  return "no split between the GPU and RAM fits either: use a smaller model, quantization or cache";
}

ModelPlan finish_plan(const LoadCandidate& candidate) {
  MemoryPlan memory = candidate.plan();
  if (candidate.can_split() && !candidate.devices[kMainDevice].info.shares_ram) {
    memory.ram_tier_pages =
        plan_ram_tier(memory, candidate.options.ram_tier, candidate.devices.back().available_bytes);
  }
  ModelPlan plan{*candidate.model, candidate.draft, memory, candidate.notes, candidate.projector};
  if (candidate.options.expert_cache_bytes > 0 && !memory.needs.layout.caches_experts()) {
    plan.notes.push_back(setting::kExpertCache +
                         " has room for all of a GPU's experts, so they are loaded as usual");
  }
  for (size_t card = kMainDevice + 1; card + 1 < candidate.devices.size(); ++card) {
    if (memory.needs.devices[card].weight_bytes > 0) continue;
    plan.notes.emplace_back(candidate.devices[card].name + " gets no layers, so it is not used");
  }
  return plan;
}

// What was asked for, and then the same with less and less of the speculation that was not.
std::vector<LoadCandidate> list_fallbacks(LoadCandidate next, bool speculation_is_optional) {
  std::vector<LoadCandidate> fallbacks{next};
  while ((speculation_is_optional && next.verifies) || next.draft.rival_file != nullptr) {
    if (next.draft.head_file() != nullptr) {
      next.draft.rival_file = nullptr;
      if (!next.draft.dflash) next.draft = {};
      next.notes.emplace_back("the MTP head is not loaded, since the model would not fit with it");
    } else {
      next.draft = {};
      next.verifies = false;
      next.notes.emplace_back("speculation is off, since the model would not fit with it");
    }
    fallbacks.push_back(next);
  }
  return fallbacks;
}

std::optional<LoadCandidate> first_that_fits_split(const std::vector<LoadCandidate>& fallbacks) {
  for (const LoadCandidate& fallback : fallbacks) {
    std::optional<LoadCandidate> split = fallback.spill();
    if (!split) continue;
    split->notes.push_back("the model does not fit in the GPU's memory, so the CPU computes " +
                           describe_cpu_share(split->layout()) + " (as with " +
                           split->split_settings() + "), which is much slower; " +
                           setting::kGpuLayers +
                           " all refuses instead, and says what else would fit");
    if (const auto cache = largest_expert_cache(fallback)) {
      split->notes.back() =
          split->notes.back() + "; with " + *cache + ", the GPU would compute everything";
    }
    return split;
  }
  return std::nullopt;
}

// Drops an expert cache that cannot apply, and refuses one that cannot work.
void review_expert_cache(LoadCandidate& asked) {
  if (asked.options.expert_cache_bytes == 0) return;
  if (const auto obstacle = expert_cache_obstacle(*asked.model, asked.devices)) {
    asked.options.expert_cache_bytes = 0;
    asked.notes.push_back(setting::kExpertCache + " is ignored, since " + *obstacle);
    return;
  }
  check_expert_cache(*asked.file, *asked.model, asked.options);
}

// Throws DoesNotFit if nothing that may be given up or moved makes it fit.
LoadCandidate fit(const LoadCandidate& asked, bool speculation_is_optional) {
  const std::vector<LoadCandidate> fallbacks = list_fallbacks(asked, speculation_is_optional);
  for (const LoadCandidate& fallback : fallbacks) {
    if (fallback.try_plan()) return fallback;
  }
  const MemoryOptions& options = asked.options;
  const bool has_experts = asked.model->experts().count > 0;
  const bool is_placed = options.gpu_layers || (has_experts && options.cpu_expert_layers) ||
                         options.expert_cache_bytes > 0;
  if (asked.can_split() && !is_placed) {
    if (const auto split = first_that_fits_split(fallbacks)) return *split;
  }
  try {
    fallbacks.back().plan();
  } catch (const DoesNotFit& error) {
    if (!asked.can_split()) throw;
    throw DoesNotFit(error.figures, describe_remedies(fallbacks.back(), asked));
  }
  return fallbacks.back();
}

// Puts the projector beside a model that fits, and moves nothing of the model's. If it may move,
// it leaves the GPU rather than take a quarter of the context. An optional one does not take a
// quarter of a useful context anywhere.
std::optional<LoadCandidate> fit_beside(const LoadCandidate& alone, const ProjectorPlan& projector,
                                        bool may_move, bool is_optional) {
  const auto beside = [&](int device, int least_context) -> std::optional<LoadCandidate> {
    LoadCandidate both = alone;
    both.projector.emplace(projector).device = device;
    const std::optional<MemoryPlan> plan = both.try_plan();
    return plan && plan->context >= least_context ? std::optional(both) : std::nullopt;
  };
  const int context = alone.plan().context;
  const int useful = std::min(context, kUsefulContext);
  const int least = is_optional ? useful / 4 * 3 : 0;
  if (!may_move) return beside(projector.device, least);
  // A part of a budget was sized with the projector in it, and would only seem to lose context.
  const int kept = alone.devices[kMainDevice].is_allotted ? 0 : context / 4 * 3;
  if (auto both = beside(kMainDevice, std::max(kept, useful))) return both;
  std::optional<LoadCandidate> both = beside(static_cast<int>(alone.devices.size()) - 1, least);
  if (!both) return beside(kMainDevice, least);
  both->notes.emplace_back("the GPU has no room to spare for the projector, so it is on the CPU");
  return both;
}

// `alone` is how the model fits without it. Only what the user asked for may displace some of that.
ModelPlan add_projector(LoadCandidate asked, LoadCandidate alone, const ProjectorOptions& options,
                        bool speculation_is_optional) {
  UserMessage obstacle = "the model would not fit with it";
  try {
    ProjectorPlan& projector = asked.projector.emplace(plan_projector(options));
    check_projector_suits(projector.format, *asked.file, *asked.model);
    if (projector.format.spec().fixed_side > 0 && (options.least_tokens || options.most_tokens)) {
      const UserMessage note = setting::kImageMinTokens + " and " + setting::kImageMaxTokens +
                               " are ignored, since this projector's sizes are fixed";
      for (LoadCandidate* candidate : {&asked, &alone}) candidate->notes.push_back(note);
    }
    const bool on_gpu = asked.can_split() && options.on_gpu.value_or(asked.options.gpu_layers != 0);
    projector.device = on_gpu ? kMainDevice : static_cast<int>(asked.devices.size()) - 1;
    if (const auto both =
            fit_beside(alone, projector, on_gpu && !options.on_gpu, options.is_optional)) {
      return finish_plan(*both);
    }
    if (!options.is_optional) return finish_plan(fit(asked, speculation_is_optional));
  } catch (const DoesNotFit& error) {
    throw DoesNotFit("with its projector, " + error.figures,
                     "lower " + setting::kImageMaxTokens + " or " + setting::kContext +
                         ", or do without " + setting::kProjector);
  } catch (const Error& error) {
    if (!options.is_optional) throw SettingError("the projector: " + message_of(error));
    obstacle = message_of(error);
  }
  alone.notes.push_back("the projector is not loaded, so pictures are refused: " + obstacle);
  return finish_plan(alone);
}

}  // namespace

ModelKind model_kind(const ModelSpec& model) {
  if (model.generates()) return ModelKind::kChat;
  return model.pooling == Pooling::kRank ? ModelKind::kRanking : ModelKind::kEmbedding;
}

void require_generator(const ModelSpec& model, std::string_view command) {
  if (model.generates()) return;
  fail("{} needs a model that generates text, and this one is for {}", command,
       kind_name(model_kind(model)));
}

ModelPlan plan_model(const gguf::File& file, const MemoryOptions& memory,
                     const DraftOptions& speculation, std::span<const DeviceMemory> devices,
                     const ProjectorOptions& projector) {
  if (is_projector(file)) {
    throw SettingError("the file is a projector; pass it with " + setting::kProjector +
                       ", and its model with " + setting::kModel);
  }
  const ModelSpec model = read_model_spec(file);
  if (projector.file != nullptr && !projector.is_optional && !model.generates()) {
    throw SettingError(setting::kProjector + " needs a model that generates text");
  }
  if (model.is_encoder) return plan_encoder(file, model, memory, devices);
  if (is_only_mtp_head(file, model)) {
    throw SettingError("the file holds only an MTP head; pass it with " + setting::kDraftModel +
                       ", and its model with " + setting::kModel);
  }
  const DraftSource draft = choose_draft(file, model, speculation);
  LoadCandidate asked{&file,  &model, devices,
                      memory, draft,  speculation.verifies && model.generates()};
  review_expert_cache(asked);
  const bool has_experts = model.experts().count > 0;
  if (asked.can_split() && !has_experts && memory.cpu_expert_layers > 0) {
    asked.notes.push_back(setting::kCpuExpertLayers +
                          " is ignored, since the model has no experts");
  }
  if (const int on_gpu = model.layer_count() + 1 - asked.layout().cpu_layers();
      on_gpu < std::min(memory.gpu_layers.value_or(0), model.layer_count())) {
    asked.notes.push_back(
        set_to(setting::kGpuLayers, *memory.gpu_layers) +
        fmt::format(" counts as {}, since layers that share a cache stay together", on_gpu));
  }
  const LoadCandidate alone = fit(asked, speculation.is_optional());
  if (projector.file == nullptr || !model.generates()) return finish_plan(alone);
  return add_projector(asked, alone, projector, speculation.is_optional());
}

}  // namespace ternd
