#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "engine/interface/request.h"
#include "engine/interface/runner.h"
#include "engine/scheduler/model_scheduler.h"

namespace ternd {

// One EmbeddingRequest's progress. Each input becomes a sequence, but only about a step's worth of
// them is in the scheduler at a time, so the same user's later request need not wait for them all.
class EmbeddingJob {
 public:
  // Throws an Error for a request that the model cannot take.
  EmbeddingJob(RequestId id, EmbeddingRequest request, const RunnerLimits& limits, double now);
  EmbeddingJob(const EmbeddingJob&) = delete;
  EmbeddingJob& operator=(const EmbeddingJob&) = delete;

  const Owner& owner() const { return request_.owner; }
  bool has_begun() const { return began_at_.has_value(); }

  // Gives the scheduler more inputs if it needs them. `next_id` numbers all of its sequences.
  void feed(ModelScheduler& scheduler, SequenceId& next_id, double now);

  // Counts what a running input has had computed, and its rows in the coming step.
  void count(Sequence& input, double now);

  // Takes back and destroys an input that has finished. After the last, `output.finish` is set.
  void collect(Sequence& input, double now);

  void withdraw(ModelScheduler& scheduler);

  GenerationUpdate output;

 private:
  RequestId id_;
  EmbeddingRequest request_;
  RunnerLimits limits_;
  size_t fed_ = 0;  // inputs
  std::map<SequenceId, std::unique_ptr<Sequence>> scheduled_;
  int64_t scheduled_tokens_ = 0;
  double arrived_at_;
  std::optional<double> began_at_;
};

}  // namespace ternd
