#include "engine/model/model_runner.h"

#include "kernels/check.h"

namespace ternd {

ModelRunner::ModelRunner(std::unique_ptr<Backend> backend, const ModelConfig& config,
                         Weights weights, const KvLayout& layout, const MemoryPlan& memory)
    : backend_(std::move(backend)),
      limits_{.pages = memory.pages,
              .state_pages = memory.needs.state_pages,
              .context = memory.context,
              .step_tokens = Transformer::kStepTokens,
              .vocabulary = config.vocabulary},
      cache_{backend_->allocate(memory.pages * memory.needs.page_bytes), memory.needs.page_bytes,
             layout},
      model_(config, std::move(weights), cache_, *backend_) {}

void ModelRunner::submit(const StepPlan& plan) {
  for (const PageCopy& copy : plan.copies) {
    backend_->copy(page(copy.from), page(copy.to), cache_.page_stride);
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
  TERND_CHECK(std::ssize(segment.pages) >= pages && std::ssize(segment.samples) <= rows);
  TERND_CHECK(std::ssize(segment.state) == limits_.state_pages);
  batch_.add_run(segment.first, segment.tokens, segment.pages.first(pages),
                 static_cast<int>(segment.samples.size()), segment.state);
  samples_.insert(samples_.end(), segment.samples.begin(), segment.samples.end());
}

Buffer ModelRunner::page(PageId id) const {
  TERND_CHECK(id >= 0 && id < limits_.pages);
  return cache_.first_page.at(id * cache_.page_stride);
}

}  // namespace ternd
