#include "engine/load/loader.h"

#include <algorithm>
#include <cmath>
#include <new>

#include "engine/base/error.h"
#include "engine/base/host.h"
#include "engine/load/calibration_text.h"
#include "engine/load/device_choice.h"
#include "engine/load/draft_loader.h"
#include "engine/load/model_plan.h"
#include "engine/load/rehearsal.h"
#include "engine/model/model_runner.h"
#include "engine/model/tensor_loader.h"
#include "engine/model/weights.h"
#include "kernels/device_error.h"

namespace ternd {
namespace {

// For work that takes the whole load from the fraction `first` to `last`.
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
    load_drafter(source, target, part_of_progress(options, trunk_share(target.memory.needs), 1));
    model.draft_kind = source.kind;
  } catch (const Error& error) {
    if (!options.speculation.is_optional()) fail("the draft: {}", error.what());
    model.notes.push_back(fmt::format("the MTP head is not used: {}", error.what()));
  }
}

Devices open_devices(const LoadOptions& options, LoadedModel& model) {
  const DeviceLayout& layout = model.memory.needs.layout;
  if (options.gpu && !layout.is_split()) {
    model.device = options.gpu->description();
    return {options.gpu};
  }
  const std::shared_ptr<Backend> cpu =
      open_device(cpu_device(), {options.threads, options.reference_kernels ? "scalar" : ""});
  model.kernel_warnings = cpu_kernel_warnings();
  model.device = cpu->description();
  if (!options.gpu) return {cpu};
  model.device = fmt::format("{}, with {} on {}", options.gpu->description(),
                             describe_cpu_share(layout), model.device);
  return {options.gpu, cpu};
}

// A device with no memory of its own draws on the RAM.
std::optional<int64_t> free_gpu_bytes(const LoadOptions& options) {
  if (!options.gpu) return std::nullopt;
  return options.gpu->free_bytes().value_or(available_memory_bytes());
}

// A device that chooses its launch shapes also grows its scratch memory as steps need it.
void rehearse_and_tune(const LoadOptions& options, const Weights& weights, const KvLayout& layout,
                       LoadedModel& model) {
  Backend& gpu = *options.gpu;
  if (!options.rehearse || gpu.tuning() == nullptr) return;
  gpu.borrow_memory([&] {
    Rehearsal rehearsal(gpu, model.config, weights, layout, model.memory,
                        options.tuning.when != TuningOptions::When::kNever);
    model.tuning = tune_device(
        gpu, [&](int tokens) { rehearsal.run_step(tokens); }, rehearsal.most_tokens(),
        options.tuning);
  });
}

// A driver rounds each allocation up, so the pool is sized again from what the weights and the
// rehearsal have left.
void shrink_pool_to_fit(const LoadOptions& options, int64_t ram_bytes, LoadedModel& model) {
  MemoryPlan& memory = model.memory;
  const int64_t loaded_bytes = memory.needs.weight_bytes - memory.needs.cpu.weight_bytes;
  try {
    const MemoryPlan now = plan_memory(memory.needs, model.config, options.memory, ram_bytes,
                                       free_gpu_bytes(options).value() + loaded_bytes);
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
      if (!size.may_shrink) fail("the system refuses to pin so much RAM; lower --cache-ram");
    }
  }
  if (pages < planned)
    model.notes.emplace_back("the RAM tier is smaller, since the system refuses to pin more");
}

LoadedModel plan_and_load(const gguf::File& file, const LoadOptions& options) {
  const int64_t ram_bytes = available_memory_bytes();
  const ModelPlan plan =
      plan_model(file, options.memory, options.speculation, ram_bytes, free_gpu_bytes(options));
  LoadedModel model{.config = plan.config, .memory = plan.memory, .notes = plan.notes};
  const Devices devices = open_devices(options, model);

  TensorLoader tensors(file, model.config, devices, model.memory.needs.layout,
                       part_of_progress(options, 0, trunk_share(model.memory.needs)));
  const Weights weights = load_weights(model.config, tensors);
  model.decode_bytes = weights.step_bytes();
  const KvLayout layout = kv_layout(model.config, options.memory);
  if (options.gpu) {
    rehearse_and_tune(options, weights, layout, model);
    shrink_pool_to_fit(options, ram_bytes, model);
  }
  auto runner = std::make_unique<ModelRunner>(devices, model.config, weights, layout, model.memory);
  add_drafter(plan.draft, {model.config, weights, options.memory, model.memory, *runner}, options,
              model);
  if (layout.is_turbo() && options.calibrate) {
    runner->calibrate(calibration_tokens(file.metadata(), model.config.vocabulary,
                                         ModelRunner::kCalibrationTokens),
                      options.on_calibration_progress);
  }
  add_ram_tier(options.memory.ram_tier, *runner, model);
  devices.main->finish();
  model.backends = {devices.main.get()};
  if (devices.cpu) model.backends.push_back(devices.cpu.get());
  model.runner = std::move(runner);
  return model;
}

}  // namespace

LoadedModel load_model(const gguf::File& file, const LoadOptions& options) {
  try {
    LoadOptions completed = options;
    completed.memory.gpu_drives_display = options.gpu && options.gpu->drives_display();
    return plan_and_load(file, completed);
  } catch (const DeviceError& error) {
    fail("the GPU failed while the model was loading: {}", error.what());
  } catch (const std::bad_alloc&) {
    fail(
        "memory ran out while the model was loading: another program may have taken some{}; "
        "--reserve-memory leaves more free",
        options.gpu ? " of the GPU's" : "");
  }
}

}  // namespace ternd
