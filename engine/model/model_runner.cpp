#include "engine/model/model_runner.h"

#include <algorithm>
#include <numeric>

#include "engine/calibration/turbo_constants.h"
#include "kernels/check.h"

namespace ternd {
namespace {

constexpr int kCalibrationPages = Transformer::kStepTokens / kPageTokens;

// Calibration is the same however small the cache is, so it may need pages beyond it.
DevicePages allocate_pool(const KvLayout& layout, const MemoryPlan& memory, Backend& backend) {
  const int least_pages = layout.is_turbo() ? kCalibrationPages + memory.needs.sequence_pages() : 0;
  const int pages = std::max(memory.pages, least_pages);
  return {backend.allocate(pages * memory.needs.page_bytes), memory.needs.page_bytes, pages};
}

std::vector<KvLayer> lay_out_caches(const ModelConfig& config, const Weights& weights,
                                    const KvLayout& layout, const MemoryPlan& memory, Buffer pool,
                                    Backend& backend) {
  std::vector<KvLayer> caches;
  for (int layer = 0; layer < config.attention_layers(); ++layer) {
    caches.push_back({pool.at(layer * layout.bytes()), memory.needs.page_bytes, layout});
  }
  if (layout.is_turbo()) {
    add_neutral_constants(caches, config.rope, weights.rope_frequencies,
                          std::max(memory.context, Transformer::kStepTokens), backend);
  }
  return caches;
}

}  // namespace

ModelRunner::ModelRunner(std::shared_ptr<Backend> backend, const ModelConfig& config,
                         const Weights& weights, const KvLayout& layout, const MemoryPlan& memory)
    : backend_(std::move(backend)),
      limits_{.pages = memory.pages,
              .state_pages = memory.needs.state_pages,
              .context = memory.context,
              .step_tokens = Transformer::kStepTokens,
              .vocabulary = config.vocabulary,
              .lead_pages = memory.needs.lead_pages,
              .tail_pages = memory.needs.tail_pages,
              .verified_rows = memory.needs.verified_rows},
      attention_layers_(config.attention_layers()),
      pool_(allocate_pool(layout, memory, *backend_)),
      model_(config, weights, pool_,
             lay_out_caches(config, weights, layout, memory, pool_.first, *backend_),
             limits_.verified_rows, *backend_) {}

void ModelRunner::attach(std::unique_ptr<Drafter> drafter, Follower* follower) {
  drafter_ = std::move(drafter);
  follower_ = follower;
}

void ModelRunner::calibrate(std::span<const Token> tokens,
                            const std::function<void(double fraction)>& on_progress) {
  const int token_pages = limits_.lead_pages + kCalibrationPages;
  std::vector<PageId> pages(token_pages + limits_.tail_pages + limits_.state_pages);
  std::iota(pages.begin(), pages.end(), 0);
  const Segment segment{.tokens = tokens,
                        .pages = std::span(pages).first(token_pages),
                        .state = std::span(pages).last(limits_.state_pages),
                        .tail = std::span(pages).subspan(token_pages, limits_.tail_pages)};
  int layers = 0;
  model_.observe([&](const AttentionInput& heads, KvLayer& cache) {
    fit_constants(heads, cache, *backend_);
    if (on_progress) on_progress(static_cast<double>(++layers) / attention_layers_);
  });
  submit({.segments = {segment}});
  collect();
  model_.observe({});
}

void ModelRunner::submit(const StepPlan& plan) {
  pool_.copy(plan.copies, *backend_);
  segments_ = plan.segments;
  batch_.clear();
  samples_.clear();
  for (const Segment& segment : segments_) add_to_batch(segment);
  TERND_CHECK(std::ssize(batch_.tokens) <= limits_.step_tokens);
  TERND_CHECK(std::ssize(batch_.tentative_rows) <= limits_.verified_rows);
  results_.resize(samples_.size());
  if (batch_.tokens.empty()) return;
  model_.embed(batch_);
  model_.sample(model_.run_layers(batch_, follower_), samples_, results_);
  if (follower_ != nullptr) follower_->follow(segments_);
}

std::span<const SampledToken> ModelRunner::collect() {
  backend_->finish();
  return results_;
}

// Keys and values need nothing: those of rejected rows are masked, and later overwritten.
void ModelRunner::accept(std::span<const int> rows) {
  TERND_CHECK(rows.size() == segments_.size());
  accepted_.clear();
  for (size_t i = 0; i < rows.size(); ++i) {
    const Segment& segment = segments_[i];
    const int64_t rejected = std::ssize(segment.tokens) - rows[i];
    TERND_CHECK(rejected >= 0 && rejected <= segment.drafts);
    if (segment.drafts == 0) continue;
    accepted_.add_run(segment.first, segment.tokens, {}, 0, segment.state);
    accepted_.runs.back().rows = rows[i];
  }
  if (!accepted_.runs.empty()) model_.replay(accepted_);
  if (follower_ != nullptr) follower_->accept(segments_, rows);
}

void ModelRunner::add_to_batch(const Segment& segment) {
  TERND_CHECK(segment.samples.size() <= segment.tokens.size());
  TERND_CHECK(std::ssize(segment.state) == limits_.state_pages);
  TERND_CHECK(std::ssize(segment.tail) == limits_.tail_pages);
  batch_.add_run(segment.first, segment.tokens, token_pages(segment, limits_.lead_pages),
                 static_cast<int>(segment.samples.size()), segment.state);
  batch_.add_precise_pages(segment.pages.first(limits_.lead_pages), segment.tail);
  if (segment.drafts > 0) batch_.make_tentative();
  samples_.insert(samples_.end(), segment.samples.begin(), segment.samples.end());
}

}  // namespace ternd
