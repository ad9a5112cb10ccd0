#pragma once

// engine/model runs a model: its weights on their devices, the plan of where its state lies in
// pages (state_plan.h), the forward pass of one stage (transformer.h), and the Runner below, which
// takes the scheduler's steps through the stages (stage_pipeline.h).

#include <functional>
#include <memory>
#include <vector>

#include "engine/interface/page_store.h"
#include "engine/interface/runner.h"
#include "engine/model/page_mover.h"
#include "engine/model/segment_batch.h"
#include "engine/model/stage_pipeline.h"
#include "engine/model/step_cuts.h"
#include "kernels/backend.h"

namespace ternd {

struct RunnerPlan {
  DeviceLayout layout;
  StatePlan state;
  int verified_rows = 0;
  int context = 0;
  int pages = 0;

  RunnerLimits limits(const ModelSpec& model) const;
};

// Owns a pool of pages for each stage, and turns the scheduler's plans into batches for the stages.
class ModelRunner final : public Runner {
 public:
  // The same on every device, so that a turbo cache's constants differ only by rounding.
  static constexpr int kCalibrationTokens = 256;

  ModelRunner(Backends backends, const ModelSpec& model, const Weights& weights,
              const RunnerPlan& plan);

  // Fits a turbo cache's constants to what the model computes for at most kCalibrationTokens
  // tokens. It must come before the first step. Returns a digest of the constants.
  Sha256 calibrate(std::span<const Token> tokens,
                   const std::function<void(double fraction)>& on_progress);

  // Must come before the first step. If it throws std::bad_alloc, it may be asked for fewer pages.
  void add_ram_tier(int pages);

  // Must come after `add_ram_tier`, and before the first step.
  void add_disk_tier(std::unique_ptr<PageStore> store);

  const RunnerLimits& limits() const override { return limits_; }
  void submit(const StepPlan& plan) override;
  std::span<const SampledToken> collect() override;
  void accept(std::span<const int> rows) override;
  Drafter* drafter() override { return drafter_.get(); }
  PageStore* store() override { return store_.get(); }
  ExpertCacheStats expert_cache_stats() const override;

  // For a drafter, which shares the main device and may share the last stage's pages.
  const std::shared_ptr<Backend>& backend() const { return backends_[kMainDevice]; }
  const DevicePages& pages() const { return pipeline_.last().pool; }
  const PageMover& mover() const { return mover_; }
  const SegmentRules& segment_rules() const { return rules_; }

  void set_logits_hook(Transformer::LogitsHook hook) {
    pipeline_.stages().back().layers.set_logits_hook(std::move(hook));
  }

  // Replaces the estimate by which steps are cut for several cards.
  void set_pass_costs(const PassCosts& costs) { costs_ = costs; }

  // `observer` is part of the drafter, if that needs to see this model's steps.
  void attach(std::unique_ptr<Drafter> drafter, StepObserver* observer = nullptr);

 private:
  using RunningStage = StagePipeline::RunningStage;

  void wipe_new_pages(const Segment& segment) const;
  void add_to_batch(const Segment& segment);
  void add_media_rows(const Segment& segment);
  void run_batch();
  void run_some_layers(const Segment& segment);
  void deliver_vectors();

  Backends backends_;
  RunnerLimits limits_;
  int64_t page_bytes_;
  SegmentRules rules_;
  int width_;
  int cached_layers_;
  PassCosts costs_;
  bool is_calibrating_ = false;
  std::vector<std::shared_ptr<ExpertCache>> expert_caches_;
  std::unique_ptr<PageStore> store_;
  PageMover mover_;
  StagePipeline pipeline_;
  std::unique_ptr<Drafter> drafter_;
  StepObserver* observer_ = nullptr;
  std::vector<Segment> segments_;  // of the last step
  Batch batch_;
  std::vector<int> cuts_;
  bool is_awaited_ = true;  // by `collect`; see RunnerLimits::pipelined_stages
  std::vector<StagePipeline::InputRows> input_rows_;
  Batch accepted_;
  std::vector<SampleRequest> samples_;
  std::vector<SampledToken> results_;
};

}  // namespace ternd
