#include "engine/model/model_runner.h"

#include <algorithm>
#include <numeric>

#include "engine/calibration/turbo_constants.h"
#include "kernels/check.h"

namespace ternd {
namespace {

constexpr int kCalibrationPages = Transformer::kStepTokens / kPageTokens;

// Calibration is the same however small the cache is, so it may need pages beyond it.
int64_t pool_bytes(const KvLayout& layout, const MemoryPlan& memory) {
  const int least_pages = layout.is_turbo() ? kCalibrationPages + memory.needs.sequence_pages() : 0;
  return std::max(memory.pages, least_pages) * memory.needs.page_bytes;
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

ModelRunner::ModelRunner(std::unique_ptr<Backend> backend, const ModelConfig& config,
                         const Weights& weights, const KvLayout& layout, const MemoryPlan& memory)
    : backend_(std::move(backend)),
      limits_{.pages = memory.pages,
              .state_pages = memory.needs.state_pages,
              .context = memory.context,
              .step_tokens = Transformer::kStepTokens,
              .vocabulary = config.vocabulary,
              .lead_pages = memory.needs.lead_pages,
              .tail_pages = memory.needs.tail_pages},
      attention_layers_(config.attention_layers()),
      page_bytes_(memory.needs.page_bytes),
      pool_(backend_->allocate(pool_bytes(layout, memory))),
      model_(config, weights, lay_out_caches(config, weights, layout, memory, pool_, *backend_),
             {pool_, page_bytes_, 0, config.delta_net}, *backend_) {}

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
  for (const PageCopy& copy : plan.copies) {
    backend_->copy(page(copy.from), page(copy.to), page_bytes_);
  }
  batch_.clear();
  samples_.clear();
  for (const Segment& segment : plan.segments) add_to_batch(segment);
  TERND_CHECK(std::ssize(batch_.tokens) <= limits_.step_tokens);
  results_.resize(samples_.size());
  if (!batch_.tokens.empty()) model_.forward(batch_, samples_, results_);
}

std::span<const SampledToken> ModelRunner::collect() {
  backend_->finish();
  return results_;
}

void ModelRunner::add_to_batch(const Segment& segment) {
  const int rows = static_cast<int>(segment.tokens.size());
  const int pages = divide_up(segment.first + rows, kPageTokens);
  TERND_CHECK(std::ssize(segment.pages) >= limits_.lead_pages + pages &&
              std::ssize(segment.samples) <= rows);
  TERND_CHECK(std::ssize(segment.state) == limits_.state_pages &&
              std::ssize(segment.tail) == limits_.tail_pages);
  batch_.add_run(segment.first, segment.tokens, segment.pages.subspan(limits_.lead_pages, pages),
                 static_cast<int>(segment.samples.size()), segment.state);
  batch_.add_precise_pages(segment.pages.first(limits_.lead_pages), segment.tail);
  samples_.insert(samples_.end(), segment.samples.begin(), segment.samples.end());
}

Buffer ModelRunner::page(PageId id) const {
  TERND_CHECK(id >= 0 && id < limits_.pages);
  return pool_.at(id * page_bytes_);
}

}  // namespace ternd
