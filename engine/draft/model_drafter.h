#pragma once

#include <memory>
#include <vector>

#include "engine/draft/draft_head.h"
#include "engine/model/model_runner.h"

namespace ternd {

// A second, smaller model that drafts, with a pool of its own.
class ModelDrafter final : public Drafter {
 public:
  // The pages that it needs beyond its pool, if the model's state takes `state_pages`.
  static int scratch_pages(int state_pages);

  // The last of the runner's pages are the scratch pages. `output` is the model's output head.
  ModelDrafter(std::unique_ptr<ModelRunner> model, const Weight& output);

  const DrafterLimits& limits() const override { return limits_; }
  void submit(const DraftPlan& plan) override;
  std::span<const DraftToken> collect() override;

 private:
  std::span<const PageId> scratch_state(const DraftSegment& segment);

  std::unique_ptr<ModelRunner> model_;
  DraftHead head_;
  DrafterLimits limits_;
  std::vector<PageId> scratch_pages_;  // a state for each lane
  StepPlan step_;
  std::vector<DraftToken> guesses_;
};

}  // namespace ternd
