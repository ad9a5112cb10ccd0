#include "engine/model/loader.h"

#include <cmath>

#include "engine/calibration/text.h"
#include "engine/draft/draft_loader.h"
#include "engine/error.h"
#include "engine/host.h"
#include "engine/model/model_plan.h"
#include "engine/model/model_runner.h"
#include "engine/model/tensor_loader.h"
#include "engine/model/weights.h"
#include "kernels/cpu/cpu_backend.h"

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

}  // namespace

LoadedModel load_model(const gguf::File& file, const LoadOptions& options) {
  const ModelPlan plan =
      plan_model(file, options.memory, options.speculation, available_memory_bytes());
  LoadedModel model{.config = plan.config, .memory = plan.memory, .notes = plan.notes};

  const cpu::KernelSet& kernels =
      options.reference_kernels ? cpu::reference_kernels() : cpu::fastest_kernels();
  auto backend = cpu::make_backend(kernels, options.threads > 0 ? options.threads : usable_cores());
  model.device = backend->description();
  model.reference_kernels = &kernels == &cpu::reference_kernels();

  TensorLoader tensors(file, model.config, *backend,
                       part_of_progress(options, 0, trunk_share(model.memory.needs)));
  const Weights weights = load_weights(model.config, tensors);
  model.decode_bytes = weights.step_bytes();
  const KvLayout layout = kv_layout(model.config, options.memory);
  auto runner = std::make_unique<ModelRunner>(std::move(backend), model.config, weights, layout,
                                              model.memory);
  add_drafter(plan.draft, {model.config, weights, options.memory, model.memory, *runner}, options,
              model);
  if (layout.is_turbo() && options.calibrate) {
    runner->calibrate(
        calibration_tokens(file.metadata(), model.config.vocabulary, Transformer::kStepTokens),
        options.on_calibration_progress);
  }
  model.runner = std::move(runner);
  return model;
}

}  // namespace ternd
