#include "engine/load/draft_loader.h"

#include <algorithm>

#include "engine/draft/model_drafter.h"
#include "engine/draft/mtp_drafter.h"
#include "engine/model/tensor_loader.h"

namespace ternd {
namespace {

using Progress = std::function<void(double)>;

// A draft's cache is small, so it is never worth a turbo type's calibration.
MemoryOptions with_draft_cache(MemoryOptions options) {
  if (options.value_type != CacheType::kF16) {
    options.key_type = options.value_type = CacheType::kQ8_0;
  }
  return options;
}

DraftNeeds model_needs(const DraftSource& source, const MemoryOptions& options, int step_tokens) {
  const MemoryNeeds own = memory_needs(*source.file, source.config, with_draft_cache(options),
                                       false, {}, {step_tokens});
  const int scratch_pages = ModelDrafter::scratch_pages(own.state_pages);
  return {.weight_bytes = own.weight_bytes,
          .scratch_bytes = own.scratch_bytes + scratch_pages * own.page_bytes,
          .own_page_bytes = own.page_bytes,
          .own_state_pages = own.state_pages};
}

DraftNeeds head_needs(const DraftSource& source, int vocabulary, const MemoryOptions& options,
                      int step_tokens) {
  const ModelConfig block = source.config.mtp_block(vocabulary);
  return {.weight_bytes = weight_bytes(*source.file, source.config, ModelPart::kMtpHead),
          .scratch_bytes = MtpDrafter::scratch_bytes(block, step_tokens),
          .shared_page_bytes = kv_layout(block, with_draft_cache(options)).bytes(),
          .shared_state_blocks = MtpDrafter::state_blocks(block)};
}

void load_draft_model(const DraftSource& source, const DraftTarget& target,
                      const Progress& on_progress) {
  const Devices devices{target.runner.backend()};
  const DeviceLayout layout = target.memory.needs.layout.unsplit();
  TensorLoader tensors(*source.file, source.config, devices, layout, on_progress);
  Weights weights = load_weights(source.config, tensors);

  // It may not guess padding that the target lacks.
  ModelConfig config = source.config;
  config.vocabulary = std::min(config.vocabulary, target.config.vocabulary);
  weights.head.matrix.rows = config.vocabulary;

  const MemoryOptions options = with_draft_cache(target.options);
  const MemoryNeeds needs = memory_needs(*source.file, config, options, false, {}, layout);
  const MemoryPlan memory{
      .needs = needs,
      .context = std::min(config.context, target.memory.context),
      .pages = target.memory.pages + ModelDrafter::scratch_pages(needs.state_pages)};
  target.runner.attach(std::make_unique<ModelDrafter>(
      std::make_unique<ModelRunner>(devices, config, weights, kv_layout(config, options), memory)));
}

void load_mtp_head(const DraftSource& source, const DraftTarget& target,
                   const Progress& on_progress) {
  const Devices devices{target.runner.backend()};
  const DeviceLayout& layout = target.memory.needs.layout;
  const ModelConfig block = source.config.mtp_block(target.config.vocabulary);
  TensorLoader tensors(*source.file, source.config, devices, layout.unsplit(), on_progress,
                       ModelPart::kMtpHead);
  MtpWeights weights = load_mtp_weights(block, source.config.mtp_prefix(), target.weights, tensors);

  const ModelConfig config = layout.main_part(target.config);
  const MtpDrafter::Trunk trunk{
      .layers = config.layers,
      .pages = target.runner.pages(),
      .mover = &target.runner.mover(),
      .step_tokens = layout.step_tokens,
      .lead_pages = target.memory.needs.lead_pages,
      .cache_bytes = config.attention_layers() * kv_layout(config, target.options).bytes(),
      .state_blocks = config.recurrent_layers() * config.delta_net.blocks()};
  auto head = std::make_unique<MtpDrafter>(block, std::move(weights),
                                           kv_layout(block, with_draft_cache(target.options)),
                                           trunk, *devices.main);
  StepObserver* observer = head.get();
  target.runner.attach(std::move(head), observer);
}

}  // namespace

DraftNeeds draft_needs(const DraftSource& source, const ModelConfig& config,
                       const MemoryOptions& options, int step_tokens) {
  if (source.kind == DraftKind::kModel) return model_needs(source, options, step_tokens);
  if (source.kind == DraftKind::kMtp)
    return head_needs(source, config.vocabulary, options, step_tokens);
  return {};
}

void load_drafter(const DraftSource& source, const DraftTarget& target,
                  const Progress& on_progress) {
  if (source.kind == DraftKind::kModel) load_draft_model(source, target, on_progress);
  if (source.kind == DraftKind::kMtp) load_mtp_head(source, target, on_progress);
}

}  // namespace ternd
