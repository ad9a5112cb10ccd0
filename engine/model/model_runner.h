#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "engine/interface/runner.h"
#include "engine/load/memory_plan.h"
#include "engine/model/page_mover.h"
#include "engine/model/transformer.h"
#include "kernels/backend.h"

namespace ternd {

// Owns a pool of pages on each device, and turns the scheduler's plans into batches for a model.
class ModelRunner final : public Runner {
 public:
  // The same on every device, so that its constants differ only by rounding.
  static constexpr int kCalibrationTokens = 256;

  ModelRunner(Devices devices, const ModelConfig& config, const Weights& weights,
              const KvLayout& layout, const MemoryPlan& memory);

  // Fits a turbo cache's constants to what the model computes for at most kCalibrationTokens
  // tokens. It must come before the first step.
  void calibrate(std::span<const Token> tokens,
                 const std::function<void(double fraction)>& on_progress);

  // Before the first step too. Throws std::bad_alloc, and may then be asked for fewer pages.
  void add_ram_tier(int pages);

  const RunnerLimits& limits() const override { return limits_; }
  void submit(const StepPlan& plan) override;
  std::span<const SampledToken> collect() override;
  void accept(std::span<const int> rows) override;
  Drafter* drafter() override { return drafter_.get(); }

  // For a drafter, which shares the main device and may share the pages.
  const std::shared_ptr<Backend>& backend() const { return devices_.main; }
  const DevicePages& pages() const { return pool_; }
  const PageMover& mover() const { return mover_; }

  // `observer` is part of the drafter, if it needs to see this model's steps.
  void attach(std::unique_ptr<Drafter> drafter, StepObserver* observer = nullptr);

 private:
  // The first layers of a split model.
  struct CpuLayers {
    Transformer model;
    StageTransfer transfer;
  };

  void add_to_batch(const Segment& segment);
  void run_batch();
  void run_cpu_layers(Rows residual);
  void observe(const Transformer::Observer& observer);

  Devices devices_;
  RunnerLimits limits_;
  MemoryNeeds needs_;
  int attention_layers_;
  DevicePages pool_;  // the main device's
  PageMover mover_;
  std::unique_ptr<RamExperts> ram_experts_;
  Transformer model_;
  std::optional<CpuLayers> cpu_layers_;
  std::unique_ptr<Drafter> drafter_;
  StepObserver* observer_ = nullptr;
  std::vector<Segment> segments_;  // of the last step
  Batch batch_;
  Batch accepted_;
  std::vector<SampleRequest> samples_;
  std::vector<SampledToken> results_;
};

}  // namespace ternd
