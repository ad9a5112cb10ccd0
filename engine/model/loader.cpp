#include "engine/model/loader.h"

#include "engine/calibration/text.h"
#include "engine/host.h"
#include "engine/model/model_runner.h"
#include "engine/model/tensor_loader.h"
#include "engine/model/weights.h"
#include "kernels/cpu/cpu_backend.h"

namespace ternd {

LoadedModel load_model(const gguf::File& file, const LoadOptions& options) {
  LoadedModel model;
  model.config = read_model_config(file);
  model.memory = plan_memory(memory_needs(file, model.config, options.memory), model.config,
                             options.memory, available_memory_bytes());

  const cpu::KernelSet& kernels =
      options.reference_kernels ? cpu::reference_kernels() : cpu::fastest_kernels();
  auto backend = cpu::make_backend(kernels, options.threads > 0 ? options.threads : usable_cores());
  model.device = backend->description();
  model.reference_kernels = &kernels == &cpu::reference_kernels();

  TensorLoader tensors(file, model.config, *backend, options.on_progress);
  Weights weights = load_weights(model.config, tensors);
  model.decode_bytes = weights.step_bytes();
  const KvLayout layout = kv_layout(model.config, options.memory);
  auto runner = std::make_unique<ModelRunner>(std::move(backend), model.config, weights, layout,
                                              model.memory);
  if (layout.is_turbo() && options.calibrate) {
    runner->calibrate(
        calibration_tokens(file.metadata(), model.config.vocabulary, Transformer::kStepTokens),
        options.on_calibration_progress);
  }
  model.runner = std::move(runner);
  return model;
}

}  // namespace ternd
