#include "tests/support/placed_model.h"

#include <gtest/gtest.h>

#include <cmath>

#include "engine/model/expert_cache_plan.h"

namespace ternd::test {
namespace {

// Of the mean difference in log-probability. A quantized product rounds its input to 8 bits, so a
// last bit that differs can move a value by a whole step.
double cpu_tolerance(const PlacedSubject& subject) {
  return std::string_view(subject.type) == "F32" ? 0.005 : 0.1;
}

int64_t expert_cache_bytes(const gguf::File& file, int experts) {
  if (experts == 0) return 0;
  const ModelSpec model = read_model_spec(file);
  return experts * least_expert_cache_bytes(file, model, {.layers = model.layer_count()}) /
         model.experts().count;
}

// The CPU scores the very text that the GPU drew, so that a near tie cannot part them.
void expect_close_to_cpu(const PlacedModel& model, const std::vector<GenerationRequest>& requests,
                         const BatchRun& gpu, double tolerance) {
  std::vector<GenerationRequest> texts;
  for (size_t i = 0; i < requests.size(); ++i) {
    texts.push_back(scored(continued(requests[i], gpu.outputs[i])));
    texts.back().max_tokens = 0;
  }
  const BatchRun cpu = run_together(*model.load(nullptr).runner, texts);
  double difference = 0;
  size_t count = 0;
  for (size_t i = 0; i < requests.size(); ++i) {
    std::vector<SampledToken> got = gpu.outputs[i].prompt_scores;
    got.insert(got.end(), gpu.outputs[i].tokens.begin(), gpu.outputs[i].tokens.end());
    const auto wanted = std::span(cpu.outputs[i].prompt_scores).last(got.size());
    for (size_t k = 0; k < got.size(); ++k)
      difference += std::abs(got[k].logprob - wanted[k].logprob);
    count += got.size();
  }
  const double mean = difference / static_cast<double>(count);
  testing::Test::RecordProperty("mean_difference", std::to_string(mean));
  EXPECT_LT(mean, tolerance);
}

}  // namespace

PlacedModel::PlacedModel(const PlacedSubject& subject, OpenCard open_earlier)
    : subject_(subject),
      open_earlier_(std::move(open_earlier)),
      target_(subject.architecture, subject.type, subject.variant) {
  if (subject.guesser == Guesser::kDraftModel)
    draft_.emplace(subject.architecture, subject.type, "quiet+shallow");
}

LoadedModel PlacedModel::load(const std::shared_ptr<Backend>& gpu, bool is_tight) const {
  const MemoryOptions memory{
      .context = kContext,
      .key_type = subject_.cache,
      .value_type = subject_.cache,
      .cache_tokens = is_tight ? kContext : 4 * kContext,
      .slots = is_tight ? 1 : 4,
      .gpu_layers = subject_.gpu_layers,
      .cpu_expert_layers = subject_.cpu_expert_layers,
      .expert_cache_bytes = expert_cache_bytes(target_.file(), subject_.cached_experts),
      .ram_tier = {is_tight ? 32 << 20 : 0}};
  DraftOptions drafts{.verifies = subject_.guesser != Guesser::kNone};
  if (subject_.guesser == Guesser::kMtp) drafts.kind = DraftKind::kMtp;
  if (draft_) drafts = {.kind = DraftKind::kModel, .file = &draft_->file()};
  // The largest step is slow to emulate, so only the placements that change it rehearse.
  const bool is_split = subject_.gpu_layers || subject_.cpu_expert_layers;
  LoadedModel model = load_model(target_.file(), {.devices = devices_with(gpu),
                                                  .memory = memory,
                                                  .speculation = drafts,
                                                  .calibrate = subject_.calibrate,
                                                  .rehearse = is_split});
  const MemoryNeeds& needs = model.memory.needs;
  const bool has_cards = gpu && !subject_.shares.empty();
  EXPECT_EQ(needs.devices[kMainDevice].weight_bytes < needs.weight_bytes,
            (gpu && (is_split || subject_.cached_experts > 0)) || has_cards);
  EXPECT_EQ(needs.layout.card_stages().size(), has_cards ? subject_.shares.size() : 1);
  EXPECT_EQ(needs.layout.caches_experts(), gpu && subject_.cached_experts > 0);
  cut_every_step(model);
  return model;
}

std::vector<OpenDevice> PlacedModel::devices_with(const std::shared_ptr<Backend>& gpu) const {
  if (!gpu) return on_cpu();
  if (subject_.shares.empty()) return on_gpu(gpu);
  const auto open = [&](int card) {
    return card + 1 < std::ssize(subject_.shares) ? open_earlier_(card) : gpu;
  };
  return on_cards(open, subject_.shares);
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

void PlacedModel::expect_like_cpu_and_same_alone(const LoadedModel& gpu) const {
  // The reply goes past the end of a page, or the prompt does and the reply outgrows the window.
  const AttentionSpec* attention = gpu.spec.layers.front().attention();
  const int boundary = std::max(kPageTokens, attention != nullptr ? attention->window : 0);
  std::vector requests{scored(greedy(boundary - 4, 12, 1)), sampled(3, 8, 2)};
  if (subject_.guesser == Guesser::kLookup) {
    requests[0].sampling.logit_bias = {{requests[0].prompt[0], 100.0F}};  // so that text repeats
  }
  const BatchRun together = run_together(*gpu.runner, requests, speculation());
  EXPECT_EQ(together.most_segments, 2);
  EXPECT_EQ(together.stats.accepted_tokens > 0, subject_.guesser != Guesser::kNone);
  expect_close_to_cpu(*this, requests, together, cpu_tolerance(subject_));

  for (size_t i = 0; i < requests.size(); ++i) {
    expect_same_bits(run_together(*gpu.runner, {requests[i]}).outputs[0], together.outputs[i]);
  }
}

void PlacedModel::expect_same_bits_from_ram(
    const std::function<std::shared_ptr<Backend>()>& open) const {
  const std::vector conversations{greedy(kPageTokens + 1, 3, 1), sampled(kPageTokens + 1, 3, 2)};
  const BatchRun rotated = rotate_through_ram(open(), conversations);
  const GenerationRequest second_turn = continued(conversations[0], rotated.outputs[0]);
  const BatchRun cold = run_together(*load(open()).runner, {second_turn});
  expect_same_bits(rotated.outputs[conversations.size()], cold.outputs[0]);
}

}  // namespace ternd::test
