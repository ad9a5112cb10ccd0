#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "engine/channel.h"
#include "engine/interface/encoder.h"
#include "engine/interface/options.h"
#include "engine/mailbox.h"
#include "engine/scheduler/encoder_scheduler.h"
#include "engine/scheduler/scheduler.h"

namespace ternd {

// One model on an EngineThread: its weights, its scheduler and its unfinished requests.
class HostedModel {
 public:
  HostedModel(std::unique_ptr<Runner> runner, std::unique_ptr<PictureEncoder> pictures,
              const EngineOptions& options, Address address);
  HostedModel(std::unique_ptr<Encoder> encoder, const EngineOptions& options, Address address);

  // These are for any thread; see Engine.
  ModelId id() const { return address_.model; }
  const RunnerLimits& limits() const { return limits_; }
  std::shared_ptr<Channel> submit(GenerationRequest request, std::function<void()> on_update);
  std::shared_ptr<Channel> embed(EmbeddingRequest request, std::function<void()> on_update);
  EngineStats stats() const;
  std::optional<std::string> failure() const;

  // For the one thread that has the model once it has left the engine's. It gives the disk tier
  // what that still lacks, within a few seconds.
  void finish_saving();

  // The rest is for the engine thread.
  ModelScheduler& scheduler() { return *scheduler_; }
  bool has_failed() const { return failure_.has_value(); }
  void handle(Message& message);
  void poll();
  void publish_changes();  // those that messages have made to the statistics
  void step(double turn_seconds);
  void cancel_all();

 private:
  std::shared_ptr<Channel> post(RequestId id, Submission submission, bool reports_progress,
                                std::function<void()> on_update);

  template <typename Work>
  void unless_failed(const Work& work);

  // A model that has a Runner has this kind of scheduler.
  Scheduler& paged_scheduler() { return static_cast<Scheduler&>(*scheduler_); }

  void start(RequestId id, Submission submission);
  void withdraw(const Submission& active);
  void end_early(const Message& message);
  std::span<Sequence* const> run_prepared_step();
  void publish_progress(double now);
  void deliver(Sequence& sequence);
  void collect_input(Sequence& input);
  void publish_stats(std::optional<double> step_began_at);
  void count_jobs(EngineStats& stats) const;

  const RunnerLimits limits_;
  const int unread_tokens_;
  const Address address_;
  std::atomic<RequestId> next_id_ = 1;
  std::atomic<int64_t> submitted_ = 0;

  // Only the engine thread uses these. There is either a runner or an encoder.
  std::unique_ptr<Runner> runner_;
  std::unique_ptr<PictureEncoder> pictures_;  // null if the model takes none
  std::unique_ptr<Encoder> encoder_;
  std::unique_ptr<ModelScheduler> scheduler_;
  std::unordered_map<RequestId, Submission> active_;
  std::vector<RequestId> had_slots_;  // the generations that were running before the last step
  SequenceId next_input_id_ = 1;
  int64_t started_ = 0;
  int64_t cancellations_ = 0;
  bool has_changes_ = false;

  mutable std::mutex stats_mutex_;
  EngineStats stats_;
  int64_t started_in_stats_ = 0;
  std::optional<double> step_began_at_;
  // Only the engine thread writes this, so that thread reads it without the lock.
  std::optional<std::string> failure_;
};

}  // namespace ternd
