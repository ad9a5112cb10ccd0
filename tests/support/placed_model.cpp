#include "tests/support/placed_model.h"

#include <gtest/gtest.h>

namespace ternd::test {

PlacedModel::PlacedModel(const PlacedSubject& subject)
    : subject_(subject), target_(subject.architecture, subject.type, subject.variant) {
  if (subject.guesser == Guesser::kDraftModel)
    draft_.emplace(subject.architecture, subject.type, "quiet+shallow");
}

LoadedModel PlacedModel::load(const std::shared_ptr<Backend>& gpu, bool is_tight) const {
  const MemoryOptions memory{.context = kContext,
                             .key_type = subject_.cache,
                             .value_type = subject_.cache,
                             .cache_tokens = is_tight ? kContext : 4 * kContext,
                             .slots = is_tight ? 1 : 4,
                             .gpu_layers = subject_.gpu_layers,
                             .cpu_expert_layers = subject_.cpu_expert_layers,
                             .ram_tier = {is_tight ? 32 << 20 : 0}};
  DraftOptions drafts{.verifies = subject_.guesser != Guesser::kNone};
  if (subject_.guesser == Guesser::kMtp) drafts.kind = DraftKind::kMtp;
  if (draft_) drafts = {.kind = DraftKind::kModel, .file = &draft_->file()};
  // The largest step is slow to emulate, so only the placements that change it rehearse.
  const bool is_split = subject_.gpu_layers || subject_.cpu_expert_layers;
  LoadedModel model = load_model(target_.file(), {.devices = gpu ? on_gpu(gpu) : on_cpu(),
                                                  .memory = memory,
                                                  .speculation = drafts,
                                                  .calibrate = subject_.calibrate,
                                                  .rehearse = is_split});
  const MemoryNeeds& needs = model.memory.needs;
  EXPECT_EQ(needs.devices[kMainDevice].weight_bytes < needs.weight_bytes, gpu && is_split);
  return model;
}

SpeculationOptions PlacedModel::speculation() const {
  if (subject_.guesser == Guesser::kNone) return {};
  return {.lookup = subject_.guesser == Guesser::kLookup, .min_tokens = 2, .max_tokens = 2};
}

BatchRun PlacedModel::rotate_through_ram(
    const std::shared_ptr<Backend>& gpu,
    const std::vector<GenerationRequest>& conversations) const {
  BatchRun run = run_two_turns(*load(gpu, true).runner, conversations, speculation());
  EXPECT_GE(run.stats.host_tier.pages_loaded, std::ssize(conversations));
  for (size_t i = conversations.size(); i < run.outputs.size(); ++i) {
    EXPECT_EQ(run.outputs[i].stats.cached_tokens, kPageTokens) << "request " << i;
  }
  return run;
}

}  // namespace ternd::test
