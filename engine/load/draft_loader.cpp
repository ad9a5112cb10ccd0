#include "engine/load/draft_loader.h"

#include <algorithm>
#include <memory>

#include "engine/draft/model_drafter.h"
#include "engine/draft/mtp_drafter.h"

namespace ternd {
namespace {

// A draft's cache is small, so it is never worth a turbo type's calibration, or a window's pages.
MemoryOptions with_draft_cache(MemoryOptions options) {
  options.frees_windows = false;
  if (options.value_type != CacheType::kF16) {
    options.key_type = options.value_type = CacheType::kQ8_0;
  }
  return options;
}

MemoryNeeds draft_model_needs(const DraftSource& source, const MemoryOptions& options,
                              int step_tokens) {
  return memory_needs(*source.file, source.spec, with_draft_cache(options),
                      DeviceLayout::on_one_device(source.spec.layer_count(), step_tokens));
}

void attach_draft_model(const DraftSource& source, const DraftTarget& target, Weights weights) {
  // The draft may not guess padding tokens that the target lacks.
  ModelSpec spec = source.spec;
  spec.vocabulary = std::min(spec.vocabulary, target.spec.vocabulary);
  weights.outer[TensorRole::kOutput].matrix.rows = spec.vocabulary;

  const MemoryNeeds needs =
      draft_model_needs(source, target.options, target.memory.needs.layout.step_tokens);
  const RunnerPlan plan{
      .layout = needs.layout,
      .state = needs.state,
      .context = std::min(spec.context, target.memory.context),
      .pages = target.memory.pages + ModelDrafter::scratch_pages(needs.state.state_pages)};
  target.runner.attach(std::make_unique<ModelDrafter>(
      std::make_unique<ModelRunner>(Backends{target.runner.backend()}, spec, weights, plan)));
}

void attach_mtp_head(const ModelSpec& spec, const DraftTarget& target, const Weights& weights) {
  const MemoryNeeds& needs = target.memory.needs;
  const MtpDrafter::Trunk trunk{.layers = target.spec.layer_count(),
                                .output_norm = target.weights.outer[TensorRole::kOutputNorm].norm(),
                                .pages = target.runner.pages(),
                                .mover = &target.runner.mover(),
                                .step_tokens = needs.layout.step_tokens,
                                .lead_pages = needs.state.lead_pages};
  auto head = std::make_unique<MtpDrafter>(spec, weights, needs.state.parts.back(), trunk,
                                           *target.runner.backend());
  StepObserver* observer = head.get();
  target.runner.attach(std::move(head), observer);
}

}  // namespace

DraftNeeds draft_needs(const DraftSource& source, const MemoryOptions& options, int step_tokens) {
  if (source.kind == DraftKind::kNone) return {};
  if (source.kind == DraftKind::kMtp) {
    StateNeed state = state_need(source.spec.layers.front(), with_draft_cache(options));
    state.blocks += MtpDrafter::state_blocks(source.spec);
    return {.weight_bytes = weight_bytes(*source.file, source.spec),
            .scratch_bytes = MtpDrafter::scratch_bytes(source.spec, step_tokens),
            .shared_state = state};
  }
  const MemoryNeeds own = draft_model_needs(source, options, step_tokens);
  const int scratch_pages = ModelDrafter::scratch_pages(own.state.state_pages);
  return {.weight_bytes = own.weight_bytes,
          .scratch_bytes = own.scratch_bytes + scratch_pages * own.state.page_bytes,
          .own_page_bytes = own.state.page_bytes,
          .own_state_pages = own.state.state_pages};
}

void load_drafter(const DraftSource& source, const DraftTarget& target,
                  const std::function<void(double fraction)>& on_progress) {
  if (source.kind == DraftKind::kNone) return;
  const bool is_head = source.kind == DraftKind::kMtp;
  const auto layout = DeviceLayout::on_one_device(source.spec.layer_count(),
                                                  target.memory.needs.layout.step_tokens);
  Weights weights = load_weights(*source.file, source.spec, {target.runner.backend()}, layout,
                                 on_progress, is_head ? &target.weights : nullptr);
  if (is_head) return attach_mtp_head(source.spec, target, weights);
  attach_draft_model(source, target, std::move(weights));
}

}  // namespace ternd
