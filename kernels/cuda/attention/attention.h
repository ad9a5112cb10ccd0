#pragma once

// Attention over the paged cache. store.cu writes a step's keys and values, work_plan.h cuts the
// step into tasks, and spans.cu runs those as flash attention.

#include <map>
#include <optional>
#include <vector>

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
  // A WorkPlan on the device, which the step's layers of one shape and rule share.
  struct StagedPlan {
    flash::Resources resources;
    int heads = 0;
    const flash::RowPlan* rows = nullptr;
    const flash::Task* tasks = nullptr;
    int32_t* arrivals = nullptr;
    int arrivals_per_head = 0;
  };

  void describe_turbo(const KvLayer& cache);
  void divide_scratch(const KvLayer& cache);
  int choose_task_queries(Rows queries, const KvLayout& layout);
  void plan(const KvLayer& cache);
  StagedPlan stage_plan(const flash::Resources& resources);

  Stream& stream_;
  const Batch* batch_ = nullptr;
  Step step_;
  flash::Layer layer_{};  // the one last stored
  int task_queries_ = 0;  // of that layer, or 0 if the step has stored none

  flash::WorkPlan plan_;
  std::vector<StagedPlan> staged_plans_;  // of this step
  std::map<int, flash::Mixing> mixings_;  // by head size
};

}  // namespace ternd::cuda
