#pragma once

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
  ModelRunner(std::unique_ptr<Backend> backend, const ModelConfig& config, Weights weights,
              const KvLayout& layout, const MemoryPlan& memory);

  const RunnerLimits& limits() const override { return limits_; }
  void submit(const StepPlan& plan) override;
  std::span<const SampledToken> collect() override;

 private:
  void add_to_batch(const Segment& segment);
  Buffer page(PageId id) const;

  std::unique_ptr<Backend> backend_;
  RunnerLimits limits_;
  KvLayer cache_;
  Transformer model_;
  Batch batch_;
  std::vector<SampleRequest> samples_;
  std::vector<SampledToken> results_;
};

}  // namespace ternd
