#pragma once

#include <span>
#include <vector>

#include "kernels/backend.h"
#include "kernels/cpu/arena.h"
#include "kernels/cpu/encoder_kernels.h"
#include "kernels/cpu/thread_pool.h"

namespace ternd::cpu {

// The back end's operations for encoders, other than products. Backend describes each.
class EncoderOperations {
 public:
  // Changes `count` values in place.
  using Activate = void (*)(float* values, int count);

  EncoderOperations(const EncoderKernels& kernels, ThreadPool& pool)
      : kernels_(kernels), pool_(pool) {}

  void add_table_rows(Rows table, std::span<const int32_t> indices, Rows output);
  void normalise(Rows rows, const LayerNorm& norm);
  Activate kernel_of(Activation activation) const;
  void activate(Rows rows, Activation activation);
  void attend_within_runs(const Batch& batch, const EncoderHeads& heads, Rows output);
  void average_runs(const Batch& batch, Rows from, Rows to);
  void normalise_and_rotate(Rows rows, int head_size, std::optional<Norm> norm,
                            std::optional<Rows> angles);
  void attend_to_all(const EncoderHeads& heads, Rows output);

 private:
  struct QueryBlock {
    const Batch::Run* run;
    int first;  // within the run
  };

  template <typename Body>
  void for_each_row(Rows rows, const Body& body);

  const EncoderKernels& kernels_;
  ThreadPool& pool_;
  std::vector<QueryBlock> blocks_;
  Scratch workspaces_;
};

}  // namespace ternd::cpu
