#pragma once

// Attention over the paged cache, in three launches: one stores a step's keys and values, one runs
// the tasks of kernels/gpu/work_plan.h as flash attention, and one merges their results.

#include <deque>
#include <map>
#include <optional>
#include <vector>

#include "kernels/gpu/work_plan.h"
#include "kernels/vulkan/stream.h"

namespace ternd::vulkan {

class Attention {
 public:
  explicit Attention(Stream& stream) : stream_(stream) {}

  // `page_ids` is where the batch's pages are staged.
  void begin_step(const Batch& batch, Address page_ids);

  void rotate_and_store(const AttentionInput& input, const KvLayer& cache);
  void attend(const KvLayer& cache, Rows output, const std::optional<Rows>& gates);

 private:
  // Tasks that fit in one submission.
  struct TaskList {
    Address tasks = 0;
    int64_t work = 0;
  };

  // A step's plan, which the layers of one shape and rule share.
  struct StagedPlan {
    gpu::flash::Resources resources;
    Address rows = 0;
    std::vector<TaskList> lists;
  };

  struct Mixing {
    Address table = 0;
    int blocks = 1;
  };

  Variant layer_variant(const Shader& of, int threads, const KvLayer& cache) const;
  shader::PageMap map_pages(const KvLayer& cache, Address own_spills);
  const Mixing& mixing_of(int head_size);
  int choose_task_queries(Rows queries, const KvLayer& cache);
  const StagedPlan& find_plan(const gpu::flash::Resources& resources, const KvLayout& layout);
  void stage_tasks(const KvLayout& layout, StagedPlan& staged);

  Stream& stream_;
  const Batch* batch_ = nullptr;
  Address page_ids_ = 0;
  std::map<int, Mixing> mixings_;  // by head size

  gpu::flash::WorkPlan plan_;
  std::vector<shader::AttendingRow> rows_;
  std::vector<shader::SpanTask> tasks_;
  std::deque<StagedPlan> plans_;
  size_t step_plans_ = 0;  // the first of them, which are this step's

  // Of the layer last stored.
  const StagedPlan* stored_plan_ = nullptr;
  Mixing mixing_;
  shader::SpanWalk walk_{};
};

// These two have no pages and no mask.
void attend_within_runs(Stream& stream, const Batch& batch, const EncoderHeads& heads, Rows output);
void attend_to_all(Stream& stream, const EncoderHeads& heads, Rows output);

}  // namespace ternd::vulkan
