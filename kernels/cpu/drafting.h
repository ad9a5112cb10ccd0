#pragma once

#include <span>
#include <vector>

#include "kernels/cpu/activations.h"

namespace ternd::cpu {

// The back end's operations for drafters. Backend describes each.
class DraftingOperations {
 public:
  DraftingOperations(const KernelSet& kernels, ThreadPool& pool)
      : pool_(pool), activations_(kernels, pool) {}

  void convolve_runs(const Batch& batch, Rows input, const RunConvolution& convolution,
                     Rows output);
  void multiply_listed(const ProductInput& input, const Product& product,
                       std::span<const int32_t> listed);

 private:
  ThreadPool& pool_;
  Activations activations_;
  std::vector<std::span<const int32_t>> by_panel_;  // the listed rows
};

}  // namespace ternd::cpu
