#pragma once

#include <span>

#include "kernels/backend.h"
#include "kernels/cpu/arena.h"
#include "kernels/cpu/kernel_set.h"
#include "kernels/cpu/thread_pool.h"

namespace ternd::cpu {

// The back end's operations that add rows or change their values. Backend describes each.
class RowOperations {
 public:
  RowOperations(const KernelSet& kernels, ThreadPool& pool) : kernels_(kernels), pool_(pool) {}

  void add_rows(std::span<const ProductInput> parts, float scale, Rows output);
  void map_values(Rows input, const ValueMap& map, Rows output);

 private:
  void map_chunk(const float* input, const ValueMap& map, const float* factors, int count,
                 float* output) const;

  const KernelSet& kernels_;
  ThreadPool& pool_;
  Scratch thread_rows_;
};

}  // namespace ternd::cpu
