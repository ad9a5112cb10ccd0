#pragma once

#include "kernels/backend.h"
#include "kernels/cpu/kernel_set.h"
#include "kernels/cpu/thread_pool.h"

namespace ternd::cpu {

// Gated DeltaNet, spread over threads by sequence and head. It is always the plain recurrence,
// token after token, so its bits do not depend on how a prompt is cut.
class DeltaNet {
 public:
  DeltaNet(const KernelSet& kernels, ThreadPool& pool) : kernels_(kernels), pool_(pool) {}

  void advance(const Batch& batch, const DeltaNetInput& input, const DeltaNetWeights& weights,
               const StateLayer& state, std::optional<Rows> output);

 private:
  const KernelSet& kernels_;
  ThreadPool& pool_;
};

}  // namespace ternd::cpu
