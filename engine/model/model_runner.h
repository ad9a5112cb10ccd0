#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "engine/model/memory_plan.h"
#include "engine/model/transformer.h"
#include "engine/runner.h"
#include "kernels/backend.h"

namespace ternd {

// Owns a pool of pages on a device, and turns the scheduler's plans into batches for a model.
class ModelRunner final : public Runner {
 public:
  ModelRunner(std::shared_ptr<Backend> backend, const ModelConfig& config, const Weights& weights,
              const KvLayout& layout, const MemoryPlan& memory);

  // Fits a turbo cache's constants to what the model computes for at most kStepTokens tokens. It
  // must come before the first step.
  void calibrate(std::span<const Token> tokens,
                 const std::function<void(double fraction)>& on_progress);

  const RunnerLimits& limits() const override { return limits_; }
  void submit(const StepPlan& plan) override;
  std::span<const SampledToken> collect() override;
  void accept(std::span<const int> rows) override;
  Drafter* drafter() override { return drafter_.get(); }

  // For a drafter, which shares the device and may share the pages.
  const std::shared_ptr<Backend>& backend() const { return backend_; }
  const DevicePages& pages() const { return pool_; }

  // `follower` is part of the drafter, if it needs to see this model's steps.
  void attach(std::unique_ptr<Drafter> drafter, Follower* follower = nullptr);

 private:
  void add_to_batch(const Segment& segment);

  std::shared_ptr<Backend> backend_;
  RunnerLimits limits_;
  int attention_layers_;
  DevicePages pool_;
  Transformer model_;
  std::unique_ptr<Drafter> drafter_;
  Follower* follower_ = nullptr;
  std::vector<Segment> segments_;  // of the last step
  Batch batch_;
  Batch accepted_;
  std::vector<SampleRequest> samples_;
  std::vector<SampledToken> results_;
};

}  // namespace ternd
