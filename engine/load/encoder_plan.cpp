#include "engine/load/encoder_plan.h"

#include <algorithm>

#include "engine/model/encoder_runner.h"

namespace ternd {

MemoryNeeds encoder_needs(const gguf::File& file, const ModelSpec& model, int context, int device,
                          int devices) {
  MemoryNeeds needs{.weight_bytes = weight_bytes(file, model),
                    .scratch_bytes = EncoderRunner::scratch_bytes(model, context),
                    .devices = std::vector<DeviceNeeds>(devices),
                    .layout = {.step_tokens = EncoderRunner::batch_tokens(context),
                               .devices = devices,
                               .stages = {{.device = device, .layers = model.layer_count()}}}};
  needs.devices[device] = {needs.weight_bytes, needs.scratch_bytes};
  return needs;
}

ModelPlan plan_encoder(const gguf::File& file, const ModelSpec& model, const MemoryOptions& options,
                       std::span<const DeviceMemory> devices) {
  ModelPlan plan{.spec = model};
  plan.memory.memory_names = memory_names(devices);
  plan.memory.context = std::min(options.context.value_or(model.context), model.context);
  if (options.context > model.context) {
    plan.notes.push_back(
        setting::kContext +
        fmt::format(" is lowered to {}, since the encoder has no more positions", model.context));
  }
  const int count = static_cast<int>(devices.size());
  if (count > 2 && options.gpu_layers != 0)
    plan.notes.emplace_back("an encoder is not divided among GPUs");
  const auto place_on = [&](int device) {
    plan.memory.needs = encoder_needs(file, model, plan.memory.context, device, count);
    check_weights_fit(plan.memory.needs, options, devices, device);
  };
  const int cpu = count - 1;
  try {
    place_on(options.gpu_layers == 0 ? cpu : kMainDevice);
  } catch (const DoesNotFit&) {
    if (cpu == kMainDevice || options.gpu_layers) throw;
    place_on(cpu);
    plan.notes.emplace_back("the model does not fit in the GPU's memory, so the CPU computes it");
  }
  return plan;
}

}  // namespace ternd
