#include "server/cli/model_loading.h"

#include <spdlog/spdlog.h>

#include "engine/base/values.h"
#include "server/base/version.h"
#include "server/cli/chosen_device.h"
#include "server/cli/chosen_draft.h"
#include "server/cli/chosen_projector.h"
#include "server/cli/model_source.h"
#include "server/cli/progress_bar.h"
#include "server/config/flag_names.h"

namespace ternd {
namespace {

TuningOptions tuning_options(const Config& config) {
  return {.when = config.tune ? TuningOptions::When::kFirstStart : TuningOptions::When::kNever,
          .folder = config.cache_dir.empty() ? config.cache_dir : config.cache_dir / "tuning",
          .identity = version_line()};
}

Config for_one_job(Config config) {
  config.memory.ram_tier = {};
  config.projector = {.is_automatic = false};
  return config;
}

struct OpenedDevices {
  std::vector<OpenDevice> devices;
  bool same_bits = true;
};

OpenedDevices open_devices(const Config& config, const AskedModel& model,
                           const SharedLoad& shared) {
  const std::vector<Device> chosen =
      shared.allotment ? allotted_devices(config, *shared.allotment)
                       : choose_cards(chosen_devices(config), model, {free_bytes_or_none});
  OpenedDevices opened;
  for (const Device& device : with_cpu(chosen)) {
    const StartedDevice started = device.is_gpu()
                                      ? start_checked(device)
                                      : StartedDevice{open_device(device, {config.threads})};
    if (started.inexactness) {
      opened.same_bits = false;
      spdlog::warn(
          "the promise of the same bits does not hold on this GPU: its results are right, but "
          "their "
          "last bits depend on the batch, so equal requests may get different replies ({}, on {})",
          *started.inexactness, device.label());
    }
    opened.devices.push_back(
        {device.info, started.backend, {}, device.memory_name(), device.share});
    if (shared.allotment)
      opened.devices.back().allotted_bytes = shared.allotment->on(device.memory_name());
  }
  return opened;
}

LoadedModel load_and_log(const gguf::File& file, const Config& config, const MemoryOptions& memory,
                         TuningOptions tuning, const SharedLoad& shared = {}) {
  log_ignored_settings(config);
  const ChosenDraft draft(fetch_draft(config));
  const ChosenProjector projector(fetch_projector(config, shared.stop), config);
  const OpenedDevices opened =
      open_devices(config, {file, memory, draft.options(config), projector.options()}, shared);
  ProgressBar bar("loading");
  ProgressBar calibration_bar("calibrating the cache");
  std::optional<ProgressBar> tuning_bar;
  tuning.on_progress = [&](double done) {
    if (!tuning_bar) {
      spdlog::info("tuning the GPU for this model, for at most {} s", tuning.seconds);
      tuning_bar.emplace("tuning");
    }
    tuning_bar->update(done);
  };
  const auto showing = [&](ProgressBar& progress) {
    return [&stop = shared.stop, &progress](double done) {
      abandon_if_stopped(stop);
      progress.update(done);
    };
  };
  LoadedModel model = load_model(file, {.devices = opened.devices,
                                        .memory = memory,
                                        .speculation = draft.options(config),
                                        .on_progress = showing(bar),
                                        .on_calibration_progress = showing(calibration_bar),
                                        .tuning = tuning,
                                        .disk = {shared.disk, model_name(config)},
                                        .projector = projector.options()});
  model.same_bits = opened.same_bits;
  if (model.backends.back() == opened.devices.back().backend.get()) {
    for (const std::string& warning : cpu_kernel_warnings()) spdlog::warn(warning);
  }
  for (const UserMessage& note : model.notes) spdlog::warn(with_flags(note));
  for (const TunedCard& card : model.tuning) {
    for (const std::string& note : card.report.notes) spdlog::warn(note);
  }
  warn_of_long_context(model.spec, model.memory.context);
  if (const int pages = model.memory.ram_tier_pages; pages > 0) {
    spdlog::info("RAM tier: {} tokens in {}, for idle and paused sequences",
                 int64_t{pages} * kPageTokens,
                 format_size(pages * model.memory.needs.state.page_bytes));
  }
  return model;
}

}  // namespace

void warn_of_long_context(const ModelSpec& model, int context) {
  const RopeConfig& rope = model.rope;
  const int original = rope.original_context > 0 ? rope.original_context : model.context;
  if (context <= model.context || context <= original * rope.scaling_factor) return;
  spdlog::warn(
      "a context of {} tokens is beyond the {} that the model was trained on, so long requests may "
      "get poor replies; if its card says how to extend it, see --rope-scaling, --rope-scale, "
      "--yarn-orig-ctx, --rope-freq-base and --override-kv",
      context, model.context);
}

LoadedModel load_with_memory(const gguf::File& file, const Config& config,
                             const MemoryOptions& memory, const SharedLoad& shared) {
  return load_and_log(file, config, memory, tuning_options(config), shared);
}

LoadedModel load_weights(const gguf::File& file, const Config& config) {
  const Config job = for_one_job(config);
  return load_with_memory(file, job, job.memory);
}

LoadedModel load_and_tune(const gguf::File& file, const Config& config, double seconds,
                          int rounds) {
  TuningOptions tuning = tuning_options(config);
  tuning.when = TuningOptions::When::kAlways;
  tuning.seconds = seconds;
  tuning.rounds = rounds;
  const Config job = for_one_job(config);
  return load_and_log(file, job, job.memory, tuning);
}

}  // namespace ternd
