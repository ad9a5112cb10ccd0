#pragma once

#include "kernels/backend.h"
#include "kernels/cuda/step.h"
#include "kernels/cuda/stream.h"

namespace ternd::cuda {

// The Backend's operations on pages.
class Attention {
 public:
  explicit Attention(Stream& stream) : stream_(stream) {}

  // Both last until the next step.
  void begin_step(const Batch& batch, const Step& step);

  void rotate_and_store(const AttentionInput& input, const KvLayer& cache);
  void attend(Rows queries, const KvLayer& cache, Rows output);

 private:
  Stream& stream_;
};

}  // namespace ternd::cuda
