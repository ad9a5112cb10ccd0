#pragma once

#include <cstdint>

#include "engine/architectures/model_spec.h"
#include "engine/model/stage_transfer.h"
#include "kernels/backend.h"

namespace ternd {

// Computes experts on the CPU for layers that are otherwise on another device.
class RamExperts {
 public:
  static int64_t scratch_bytes(const ModelConfig& config, int step_tokens);

  RamExperts(const ModelConfig& config, int step_tokens, Backend& device, Backend& cpu);

  // As Backend::add_experts, from the residual to itself. The norm and the experts are the CPU's.
  void add(const Norm& norm, const Experts& experts, Rows router_logits, Rows residual);

 private:
  Backend& device_;
  Backend& cpu_;
  Rows residual_;
  Rows router_logits_;
  StageTransfer transfer_;
};

}  // namespace ternd
