#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "engine/model/memory_plan.h"
#include "engine/model/transformer.h"
#include "engine/runner.h"
#include "kernels/backend.h"

namespace ternd {

// Owns a device and its pool of pages, and turns the scheduler's plans into batches for a model.
class ModelRunner final : public Runner {
 public:
  ModelRunner(std::unique_ptr<Backend> backend, const ModelConfig& config, const Weights& weights,
              const KvLayout& layout, const MemoryPlan& memory);

  // Fits a turbo cache's constants to what the model computes for at most kStepTokens tokens. It
  // must come before the first step.
  void calibrate(std::span<const Token> tokens,
                 const std::function<void(double fraction)>& on_progress);

  const RunnerLimits& limits() const override { return limits_; }
  void submit(const StepPlan& plan) override;
  std::span<const SampledToken> collect() override;

 private:
  void add_to_batch(const Segment& segment);
  Buffer page(PageId id) const;

  std::unique_ptr<Backend> backend_;
  RunnerLimits limits_;
  int attention_layers_;
  int64_t page_bytes_;
  Buffer pool_;
  Transformer model_;
  Batch batch_;
  std::vector<SampleRequest> samples_;
  std::vector<SampledToken> results_;
};

}  // namespace ternd
