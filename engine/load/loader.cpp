#include "engine/load/loader.h"

#include <algorithm>
#include <cmath>
#include <new>

#include "engine/base/host.h"
#include "engine/load/calibration_text.h"
#include "engine/load/disk_binding.h"
#include "engine/load/draft_loader.h"
#include "engine/load/expert_placement.h"
#include "engine/load/model_plan.h"
#include "engine/load/rehearsal.h"
#include "engine/model/encoder_runner.h"
#include "engine/model/expert_cache.h"
#include "engine/vision/picture_runner.h"
#include "kernels/device_error.h"

namespace ternd {
namespace {

// Reports the progress of work that takes the whole load from the fraction `first` to `last`.
std::function<void(double)> part_of_progress(const LoadOptions& options, double first,
                                             double last) {
  if (!options.on_progress) return {};
  return
      [&options, first, last](double done) { options.on_progress(std::lerp(first, last, done)); };
}

double trunk_share(const MemoryNeeds& needs) {
  return static_cast<double>(needs.weight_bytes) /
         static_cast<double>(needs.weight_bytes + needs.draft.weight_bytes);
}

// A head that nobody asked for may not keep its model from starting.
void add_drafter(const DraftSource& source, const DraftTarget& target, const LoadOptions& options,
                 LoadedModel& model) {
  try {
    target.runner.backend()->keep_weights_compact();  // as its plan has counted them
    load_drafter(source, target, part_of_progress(options, trunk_share(target.memory.needs), 1));
    model.draft_kind = source.kind;
  } catch (const Error& error) {
    if (!options.speculation.is_optional()) throw SettingError("the draft: " + message_of(error));
    model.notes.push_back("the MTP head is not used: " + message_of(error));
  }
}

// Gives nothing if there is no projector, or if a damaged one is optional.
std::optional<TowerWeights> load_projector(const ModelPlan& plan, const LoadOptions& options,
                                           LoadedModel& model) {
  if (!plan.projector) return std::nullopt;
  try {
    return load_tower(*options.projector.file, plan.projector->format,
                      *options.devices[plan.projector->device].backend);
  } catch (const Error& error) {
    if (!options.projector.is_optional) throw SettingError("the projector: " + message_of(error));
    model.notes.push_back("the projector is not loaded, so pictures are refused: " +
                          message_of(error));
    return std::nullopt;
  }
}

void add_pictures(const ProjectorPlan& plan, TowerWeights weights, const LoadOptions& options,
                  LoadedModel& model) {
  const std::shared_ptr<Backend>& backend = options.devices[plan.device].backend;
  model.picture_format = plan.format;
  model.picture_device = backend->description();
  model.pictures = std::make_unique<PictureRunner>(backend, plan.format, std::move(weights));
}

int64_t free_bytes(const OpenDevice& device) {
  return device.backend->free_bytes().value_or(available_memory_bytes());
}

// The plan has counted compact weights, which a CPU multiplies more slowly than unpacked ones.
void unpack_if_ram_is_ample(const gguf::File& file, const LoadOptions& options,
                            std::span<const DeviceMemory> devices, LoadedModel& model) {
  Backend& cpu = *options.devices.back().backend;
  const int64_t more = model.memory.needs.devices.back().unpacking_bytes;
  if (more == 0) return cpu.keep_weights_compact();
  if (const auto plan = plan_unpacked(model.memory, model.spec.context, options.memory, devices)) {
    model.memory = *plan;
    model.decode_bytes = decode_bytes(file, model.spec, devices.size() == 1);
    return;
  }
  cpu.keep_weights_compact();
  model.notes.emplace_back(fmt::format(
      "RAM is short, so the weights stay compact, which is slower and saves {} MiB", more >> 20));
}

// A device that chooses its launch shapes also grows its scratch memory as steps need it.
void rehearse_and_tune(const LoadOptions& options, const Weights& weights, int stage,
                       LoadedModel& model) {
  const DeviceLayout& layout = model.memory.needs.layout;
  const OpenDevice& card = options.devices[layout.stages[stage].device];
  Backend& device = *card.backend;
  if (!options.rehearse || device.tuning() == nullptr) return;
  const bool compiles_late = card.info.compiles_late;
  const auto cards = static_cast<double>(layout.card_stages().size());
  const auto cards_before = static_cast<double>(model.tuning.size());
  TuningOptions tuning = options.tuning;
  tuning.identity = card.info.identity + ", " + tuning.identity;
  tuning.seconds /= cards;
  if (tuning.on_progress) {
    tuning.on_progress = [&](double done) {
      options.tuning.on_progress((cards_before + done) / cards);
    };
  }
  device.borrow_memory([&] {
    Rehearsal rehearsal(device, model.spec, weights, model.memory, stage,
                        compiles_late || tuning.when != TuningOptions::When::kNever);
    const auto run_step = [&](int tokens) { rehearsal.run_step(tokens); };
    model.tuning.push_back(
        {&device, tune_device(device, run_step, rehearsal.most_tokens(), tuning)});
    // Each size of step has kernels of its own, for which no request should have to wait.
    for (int tokens = 1; compiles_late && tokens <= rehearsal.most_tokens(); tokens *= 2) {
      rehearsal.run_step(tokens);
    }
  });
}

// A GPU's driver rounds each allocation up, so the pool is sized again from what the weights and
// the rehearsal have left. `devices` is the memory that the plan was made for.
void shrink_pool_to_fit(const LoadOptions& options, std::vector<DeviceMemory> devices,
                        LoadedModel& model) {
  if (devices[kMainDevice].info.shares_ram) return;
  MemoryPlan& memory = model.memory;
  for (const Stage& stage : memory.needs.layout.card_stages()) {
    devices[stage.device].is_allotted = false;
    devices[stage.device].available_bytes =
        free_bytes(options.devices[stage.device]) + memory.needs.devices[stage.device].weight_bytes;
    // The rehearsal has already taken this part of the plan.
    if (options.rehearse && stage.expert_cache_bytes > 0) {
      devices[stage.device].available_bytes +=
          large_step_scratch_bytes(memory.needs.layout.step_tokens);
    }
  }
  try {
    const MemoryPlan now = plan_memory(memory.needs, model.spec.context, options.memory, devices);
    memory.pages = std::min(memory.pages, now.pages);
    memory.context = std::min(memory.context, now.context);
  } catch (const DoesNotFit&) {
    // The pool cannot shrink so far, and the reserve is there to bear the difference.
  }
}

// A system may refuse to pin memory that is free, as WSL does.
void add_ram_tier(const RamTierSize& size, ModelRunner& runner, LoadedModel& model) {
  const int planned = model.memory.ram_tier_pages;
  int& pages = model.memory.ram_tier_pages;
  for (; pages > 0; pages /= 2) {
    try {
      runner.add_ram_tier(pages);
      break;
    } catch (const std::bad_alloc&) {
      if (size.may_shrink) continue;
      throw SettingError("the system refuses to pin so much RAM; lower " + setting::kRamTier);
    }
  }
  if (pages < planned)
    model.notes.emplace_back("the RAM tier is smaller, since the system refuses to pin more");
}

// A GPU grows its scratch memory as steps need it, so it is shown the largest batch now.
void rehearse_encoder(Encoder& encoder) {
  const EncoderLimits& limits = encoder.limits();
  const std::vector<Token> tokens(limits.context);
  std::vector<float> unused(limits.vector_size);
  const std::vector<EncoderInput> inputs(limits.batch_tokens / limits.context,
                                         {.tokens = tokens, .vector = unused});
  encoder.run({.inputs = inputs, .layers = 1});
}

void load_encoder(const gguf::File& file, const Backends& backends, const LoadOptions& options,
                  LoadedModel& model) {
  const DeviceLayout& layout = model.memory.needs.layout;
  const std::shared_ptr<Backend>& backend = backends[layout.stages.front().device];
  model.device = backend->description();
  model.backends = {backend.get()};
  model.encoder = std::make_unique<EncoderRunner>(
      backend, model.spec, load_weights(file, model.spec, backends, layout, options.on_progress),
      model.memory.context);
  if (options.rehearse && backend->tuning() != nullptr) rehearse_encoder(*model.encoder);
  backend->finish();
}

std::string describe_devices(const DeviceLayout& layout, const Backends& backends) {
  std::vector<std::string> names;
  for (const auto& backend : backends) names.push_back(backend->description());
  std::string cards =
      layout.card_stages().size() > 1 ? describe_cards(layout, names) : names[kMainDevice];
  if (!layout.is_split()) return cards;
  return fmt::format("{}, with {} on {}", cards, describe_cpu_share(layout), names.back());
}

void drop_unused_devices(const DeviceLayout& layout, Backends& backends) {
  Backends used(backends.size());
  for (const Stage& stage : layout.stages) used[stage.device] = backends[stage.device];
  if (layout.is_split()) used.back() = backends.back();
  backends = std::move(used);
}

LoadedModel plan_and_load(const gguf::File& file, const LoadOptions& options) {
  std::vector<DeviceMemory> memory;
  Backends backends;
  for (const OpenDevice& device : options.devices) {
    memory.push_back({device.info, device.allotted_bytes.value_or(free_bytes(device)),
                      device.allotted_bytes.has_value(), device.name, device.share});
    backends.push_back(device.backend);
  }
  const ModelPlan plan =
      plan_model(file, options.memory, options.speculation, memory, options.projector);
  const MemoryNeeds& needs = plan.memory.needs;
  LoadedModel model{.spec = plan.spec,
                    .memory = plan.memory,
                    .device = describe_devices(needs.layout, backends),
                    .decode_bytes = decode_bytes(file, plan.spec),
                    .notes = plan.notes};
  unpack_if_ram_is_ample(file, options, memory, model);
  if (model.spec.is_encoder) {
    load_encoder(file, backends, options, model);
    return model;
  }
  drop_unused_devices(needs.layout, backends);
  for (const auto& backend : backends) {
    if (backend) model.backends.push_back(backend.get());
  }

  std::optional<TowerWeights> tower = load_projector(plan, options, model);
  const Weights weights = load_weights(file, model.spec, backends, needs.layout,
                                       part_of_progress(options, 0, trunk_share(needs)));
  for (int stage = 0; stage < std::ssize(needs.layout.stages); ++stage) {
    rehearse_and_tune(options, weights, stage, model);
  }
  shrink_pool_to_fit(options, std::move(memory), model);
  auto runner =
      std::make_unique<ModelRunner>(backends, model.spec, weights, model.memory.for_runner());
  add_drafter(plan.draft, {model.spec, weights, options.memory, model.memory, *runner}, options,
              model);
  if (tower) add_pictures(*plan.projector, *std::move(tower), options, model);
  Sha256 calibration{};
  if (needs.state.lead_pages > 0 && options.calibrate) {
    calibration = runner->calibrate(
        calibration_tokens(file.metadata(), model.spec.vocabulary, ModelRunner::kCalibrationTokens),
        options.on_calibration_progress);
  }
  for (const auto& cache : weights.expert_caches) cache->forget_steps();
  add_ram_tier(options.memory.ram_tier, *runner, model);
  if (options.disk.tier && model.spec.generates()) {
    runner->add_disk_tier(open_model_store(
        options.disk.tier, stored_model(file, options, model, runner->limits(), calibration)));
  }
  for (Backend* backend : model.backends) backend->finish();
  model.runner = std::move(runner);
  return model;
}

}  // namespace

LoadedModel load_model(const gguf::File& file, const LoadOptions& options) {
  try {
    return plan_and_load(file, options);
  } catch (const DeviceError& error) {
    fail("the GPU failed while the model was loading: {}", error.what());
  } catch (const std::bad_alloc&) {
    const char* whose = options.devices[kMainDevice].info.shares_ram ? "" : " of the GPU's";
    throw SettingError(
        fmt::format(
            "memory ran out while the model was loading: another program may have taken some{}; ",
            whose) +
        setting::kReserveMemory + " leaves more free");
  }
}

}  // namespace ternd
