#include "engine/draft/model_drafter.h"

#include <functional>
#include <numeric>

#include "engine/draft/guesses.h"
#include "kernels/check.h"

namespace ternd {
namespace {

int lanes_for(int state_pages) { return state_pages > 0 ? kCostlyDraftLanes : kDraftLanes; }

}  // namespace

int ModelDrafter::scratch_pages(int state_pages) { return lanes_for(state_pages) * state_pages; }

ModelDrafter::ModelDrafter(std::unique_ptr<ModelRunner> model, const Weight& output)
    : model_(std::move(model)), head_(output, *model_->backend()) {
  model_->set_logits_hook(std::bind_front(&DraftHead::score, &head_));
  RunnerLimits pool = model_->limits();
  scratch_pages_.resize(scratch_pages(pool.state_pages));
  pool.pages -= static_cast<int>(scratch_pages_.size());
  std::iota(scratch_pages_.begin(), scratch_pages_.end(), pool.pages);
  limits_ = {.pool = pool, .lanes = lanes_for(pool.state_pages)};
}

void ModelDrafter::submit(const DraftPlan& plan) {
  step_.copies = plan.copies;
  step_.segments.clear();
  head_.clear();
  for (const DraftSegment& segment : plan.segments) {
    Segment& rows = step_.segments.emplace_back(segment.rows);
    if (segment.depth > 0) rows.state = scratch_state(segment);
    head_.add_rows(static_cast<int>(rows.samples.size()), segment.scored);
  }
  model_->submit(step_);
}

// Guesses advance a copy of the state, which is made once for the whole draft.
std::span<const PageId> ModelDrafter::scratch_state(const DraftSegment& segment) {
  TERND_CHECK(segment.lane >= 0 && segment.lane < limits_.lanes);
  const std::span<const PageId> state = segment.rows.state;
  const auto scratch = std::span(scratch_pages_).subspan(segment.lane * state.size(), state.size());
  if (segment.depth == 1) {
    for (size_t i = 0; i < state.size(); ++i) step_.copies.push_back({state[i], scratch[i]});
  }
  return scratch;
}

std::span<const DraftToken> ModelDrafter::collect() {
  return to_guesses(model_->collect(), guesses_);
}

}  // namespace ternd
