#pragma once

// Attention over the paged cache. store.cu writes a step's keys and values, work_plan.h cuts the
// step into tasks, and spans.cu runs those as flash attention.

#include <optional>

#include "kernels/backend.h"
#include "kernels/cuda/attention/layer.h"
#include "kernels/cuda/step.h"
#include "kernels/cuda/stream.h"
#include "kernels/gpu/work_plan.h"

namespace ternd::cuda {

// The Backend's operations on pages.
class Attention {
 public:
  explicit Attention(Stream& stream) : stream_(stream) {}

  // Both arguments must last until the next step.
  void begin_step(const Batch& batch, const Step& step);

  void rotate_and_store(const AttentionInput& input, const KvLayer& cache);
  void attend(Rows queries, const KvLayer& cache, Rows output, std::optional<Rows> gates);

 private:
  void describe_turbo(const KvLayer& cache);
  void divide_scratch();
  int choose_task_queries(Rows queries, const KvLayout& layout);
  void plan(int task_queries);

  Stream& stream_;
  const Batch* batch_ = nullptr;
  Step step_;
  flash::Layer layer_{};  // the one last stored

  flash::WorkPlan plan_;
  std::optional<flash::Resources> planned_for_;  // in this step
  int mixed_size_ = 0;                           // the head size that layer_.mixing is for
};

}  // namespace ternd::cuda
