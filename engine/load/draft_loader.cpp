#include "engine/load/draft_loader.h"

#include <algorithm>
#include <memory>

#include "engine/draft/dflash_drafter.h"
#include "engine/draft/drafter_pair.h"
#include "engine/draft/model_drafter.h"
#include "engine/draft/mtp_drafter.h"
#include "engine/draft/noise_embeddings.h"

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

// A model with recurrent state is resumed only at its snapshots, so those may as well hold a
// drafter's windows, and no page of tokens needs to.
void add_dflash_needs(const DraftSource& source, const ModelSpec& target,
                      const MemoryOptions& options, int step_tokens, DraftNeeds& needs) {
  const DflashSpec& spec = *source.dflash;
  MemoryOptions cache = with_draft_cache(options);
  cache.frees_windows = target.recurrent_layers() > 0;
  for (const LayerSpec& layer : spec.model.layers) {
    StateNeed& state = needs.shared_state.emplace_back(state_need(layer, cache));
    if (state.window > 0) state.ring = DflashDrafter::ring_pages(spec, step_tokens);
  }
  needs.weight_bytes += weight_bytes(*source.file, spec.model);
  needs.taps = spec.taps;
  needs.scratch_bytes += DflashDrafter::scratch_bytes(spec, step_tokens);
}

void add_mtp_needs(const DraftSource& source, const MemoryOptions& options, int step_tokens,
                   DraftNeeds& needs) {
  StateNeed state = state_need(source.spec.layers.front(), with_draft_cache(options));
  state.blocks += MtpDrafter::state_blocks(source.spec);
  needs.shared_state.push_back(state);
  needs.weight_bytes += weight_bytes(*source.head_file(), source.spec);
  needs.scratch_bytes += MtpDrafter::scratch_bytes(source.spec, step_tokens);
}

class DraftLoader {
 public:
  DraftLoader(const DraftSource& source, const DraftTarget& target,
              const std::function<void(double fraction)>& on_progress)
      : source_(source), target_(target), on_progress_(on_progress) {}

  std::unique_ptr<Drafter> load_model() {
    Weights weights = load(*source_.file, source_.spec, nullptr);
    // The draft may not guess padding tokens that the target lacks.
    ModelSpec spec = source_.spec;
    spec.vocabulary = std::min(spec.vocabulary, target_.spec.vocabulary);
    Weight& output = weights.outer[TensorRole::kOutput];
    output.matrix.rows = spec.vocabulary;

    const MemoryNeeds needs = draft_model_needs(source_, target_.options, step_tokens_);
    const RunnerPlan plan{
        .layout = needs.layout,
        .state = needs.state,
        .context = std::min(spec.context, target_.memory.context),
        .pages = target_.memory.pages + ModelDrafter::scratch_pages(needs.state.state_pages)};
    return std::make_unique<ModelDrafter>(
        std::make_unique<ModelRunner>(backends_, spec, weights, plan), output);
  }

  std::unique_ptr<FollowingDrafter> load_followers() {
    if (!source_.dflash) return load_mtp_head();
    std::unique_ptr<FollowingDrafter> dflash = load_dflash();
    if (source_.rival_file == nullptr) return dflash;
    return std::make_unique<DrafterPair>(std::move(dflash), load_mtp_head());
  }

 private:
  Weights load(const gguf::File& file, const ModelSpec& spec, const Weights* trunk) {
    const auto bytes = static_cast<double>(weight_bytes(file, spec));
    const auto all_bytes = static_cast<double>(target_.memory.needs.draft.weight_bytes);
    const auto report = [&](double fraction) {
      if (on_progress_) on_progress_(std::min(1.0, (loaded_bytes_ + fraction * bytes) / all_bytes));
    };
    const auto layout = DeviceLayout::on_one_device(spec.layer_count(), step_tokens_);
    Weights weights = load_weights(file, spec, backends_, layout, report, trunk);
    loaded_bytes_ += bytes;
    return weights;
  }

  FollowingDrafter::Trunk trunk() const {
    return {.layers = target_.spec.layer_count(),
            .output_norm = target_.weights.outer[TensorRole::kOutputNorm].norm(),
            .pages = target_.runner.pages(),
            .mover = &target_.runner.mover(),
            .step_tokens = step_tokens_,
            .rules = target_.runner.segment_rules()};
  }

  std::unique_ptr<FollowingDrafter> load_mtp_head() {
    const Weights weights = load(*source_.head_file(), source_.spec, &target_.weights);
    return std::make_unique<MtpDrafter>(source_.spec, weights, shared_state_.back(), trunk(),
                                        *backends_.front());
  }

  std::unique_ptr<FollowingDrafter> load_dflash() {
    const DflashSpec& spec = *source_.dflash;
    const Weights weights = load(*source_.file, spec.model, &target_.weights);
    const std::vector<float> noise =
        spec.has_noise_levels ? read_noise_embeddings(*source_.file, spec) : std::vector<float>();
    return std::make_unique<DflashDrafter>(spec, weights, noise,
                                           shared_state_.first(spec.model.layers.size()), trunk(),
                                           *backends_.front());
  }

  const DraftSource& source_;
  const DraftTarget& target_;
  const std::function<void(double fraction)>& on_progress_;
  const Backends backends_{target_.runner.backend()};
  const int step_tokens_ = target_.memory.needs.layout.step_tokens;
  const std::span<const StatePart> shared_state_ =
      std::span(target_.memory.needs.state.parts).subspan(target_.spec.layers.size());
  double loaded_bytes_ = 0;
};

}  // namespace

DraftNeeds draft_needs(const DraftSource& source, const ModelSpec& target,
                       const MemoryOptions& options, int step_tokens) {
  if (source.kind == DraftKind::kModel) {
    const MemoryNeeds own = draft_model_needs(source, options, step_tokens);
    const int scratch_pages = ModelDrafter::scratch_pages(own.state.state_pages);
    return {.weight_bytes = own.weight_bytes,
            .scratch_bytes = own.scratch_bytes + scratch_pages * own.state.page_bytes +
                             DraftHead::scratch_bytes(source.spec.vocabulary),
            .own_page_bytes = own.state.page_bytes,
            .own_state_pages = own.state.state_pages};
  }
  DraftNeeds needs;
  if (source.dflash) add_dflash_needs(source, target, options, step_tokens, needs);
  if (source.head_file() != nullptr) add_mtp_needs(source, options, step_tokens, needs);
  needs.has_rival = source.rival_file != nullptr;
  return needs;
}

void load_drafter(const DraftSource& source, const DraftTarget& target,
                  const std::function<void(double fraction)>& on_progress) {
  if (source.kind == DraftKind::kNone) return;
  DraftLoader loader(source, target, on_progress);
  if (source.kind == DraftKind::kModel) return target.runner.attach(loader.load_model());
  std::unique_ptr<FollowingDrafter> drafter = loader.load_followers();
  StepObserver* observer = drafter.get();
  target.runner.attach(std::move(drafter), observer);
}

}  // namespace ternd
