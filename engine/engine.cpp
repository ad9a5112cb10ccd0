#include "engine/engine.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <mutex>
#include <optional>
#include <thread>
#include <unordered_map>
#include <utility>

#include "engine/base/error.h"
#include "engine/channel.h"
#include "engine/mailbox.h"
#include "engine/scheduler/run_step.h"

namespace ternd {
namespace {

using Kind = Message::Kind;

double now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

}  // namespace

Generation::Generation(std::shared_ptr<Channel> channel) : channel_(std::move(channel)) {}

Generation& Generation::operator=(Generation other) noexcept {
  channel_.swap(other.channel_);
  return *this;
}

Generation::~Generation() {
  if (channel_) channel_->close(Kind::kCancel);
}

GenerationUpdate Generation::poll() { return channel_->poll(); }
GenerationUpdate Generation::wait() { return channel_->wait(); }
void Generation::stop() { channel_->close(Kind::kStop); }

// The engine thread and all that it owns. The public methods are for other threads.
class Engine::Loop {
 public:
  Loop(std::unique_ptr<Runner> runner, const EngineOptions& options)
      : limits_(runner->limits()),
        unread_tokens_(options.unread_tokens),
        runner_(std::move(runner)),
        scheduler_(limits_, options.slots, options.speculation, runner_->drafter()),
        stats_(scheduler_.stats()),
        thread_([this] { run(); }) {}

  ~Loop() {
    mailbox_->post({.kind = Kind::kShutDown});
    thread_.join();
  }

  Generation submit(GenerationRequest request, std::function<void()> on_update) {
    if (const double weight = request.owner.weight;
        !(weight >= kMinTenantWeight && weight <= kMaxTenantWeight)) {
      fail("the weight is {}, but must be from {} to {}", weight, kMinTenantWeight,
           kMaxTenantWeight);
    }
    const SequenceId id = next_id_++;
    auto sequence = std::make_unique<Sequence>(id, std::move(request), limits_, now());
    auto channel = std::make_shared<Channel>(id, mailbox_, unread_tokens_, std::move(on_update));
    ++submitted_;
    mailbox_->post({.kind = Kind::kStart, .id = id, .submission = {std::move(sequence), channel}});
    return Generation(std::move(channel));
  }

  const RunnerLimits& limits() const { return limits_; }

  EngineStats stats() const {
    const std::lock_guard lock(stats_mutex_);
    EngineStats stats = stats_;
    stats.waiting += static_cast<int>(submitted_ - started_in_stats_);
    if (step_began_at_) stats.step_age_seconds = now() - *step_began_at_;
    return stats;
  }

  EngineHealth health() const {
    const std::lock_guard lock(stats_mutex_);
    return {.silent_seconds = now() - heartbeat_at_, .failure = failure_};
  }

 private:
  void run() {
    std::vector<Message> messages;
    bool idle = true;
    while (!shutting_down_) {
      mailbox_->take(messages, /*wait=*/idle);
      heartbeat_at_ = now();
      for (Message& message : messages) {
        if (message.kind == Kind::kShutDown) shutting_down_ = true;
        if (failure_ && message.kind == Kind::kStart)
          message.submission.channel->write_failure(*failure_);
        unless_failed([&] { handle(message); });
      }
      idle = true;
      if (!shutting_down_) unless_failed([&] { idle = !step(); });
    }
    for (auto& [id, active] : active_) {
      active.sequence->output.finish = FinishReason::kCancelled;
      active.channel->write(active.sequence->output);
    }
  }

  // After an exception nothing is known of the device or the scheduler, so neither is used again.
  // The sequences stay, since the device may still be reading them.
  template <typename Work>
  void unless_failed(const Work& work) {
    if (failure_) return;
    try {
      work();
    } catch (const std::exception& error) {
      {
        const std::lock_guard lock(stats_mutex_);
        failure_ = error.what();
      }
      for (auto& [id, active] : active_) active.channel->write_failure(*failure_);
    }
  }

  void handle(Message& message) {
    if (message.kind == Kind::kStart) return start(std::move(message.submission));
    const auto active = active_.find(message.id);
    if (active == active_.end()) return;  // the request has finished since the message was posted
    if (message.kind == Kind::kResume) return scheduler_.unblock(*active->second.sequence);
    scheduler_.remove(*active->second.sequence);
    active_.erase(active);
    if (message.kind == Kind::kCancel) ++cancellations_;
  }

  void start(Submission submission) {
    ++started_;
    Sequence& sequence = *submission.sequence;
    active_.emplace(sequence.id(), std::move(submission));
    if (sequence.output.finish) return deliver(sequence);
    scheduler_.add(sequence);
  }

  // Returns false if there was nothing to do.
  bool step() {
    const double began_at = now();
    if (!scheduler_.prepare(began_at)) {
      publish_stats(std::nullopt);
      return false;
    }
    publish_stats(began_at);
    publish_prefill();
    const std::span<Sequence* const> stepped = run_step(scheduler_, *runner_, now);
    publish_stats(std::nullopt);  // first, so that a reader finds its own tokens counted
    for (Sequence* sequence : stepped) deliver(*sequence);
    return true;
  }

  // Counts the coming step's prompt tokens already: a reader that leaves during it has used them.
  void publish_prefill() {
    for (const Sequence* sequence : scheduler_.running()) {
      if (sequence->generated() > 0) continue;
      GenerationStats stats = sequence->output.stats;
      stats.prefilled_tokens =
          std::max(stats.prefilled_tokens, sequence->computed() + sequence->placement.step_tokens);
      active_.at(sequence->id()).channel->write_stats(stats);
    }
  }

  void deliver(Sequence& sequence) {
    const auto active = active_.find(sequence.id());
    if (!active->second.channel->write(sequence.output)) scheduler_.block(sequence);
    if (sequence.output.finish) active_.erase(active);
  }

  void publish_stats(std::optional<double> step_began_at) {
    const std::lock_guard lock(stats_mutex_);
    scheduler_.report(stats_);
    stats_.cancellations = cancellations_;
    started_in_stats_ = started_;
    step_began_at_ = step_began_at;
  }

  const RunnerLimits limits_;
  const int unread_tokens_;
  const std::shared_ptr<Mailbox> mailbox_ = std::make_shared<Mailbox>();
  std::atomic<SequenceId> next_id_ = 1;
  std::atomic<int64_t> submitted_ = 0;
  std::atomic<double> heartbeat_at_ = now();

  // Only the engine thread uses these.
  std::unique_ptr<Runner> runner_;
  Scheduler scheduler_;
  std::unordered_map<SequenceId, Submission> active_;
  int64_t started_ = 0;
  int64_t cancellations_ = 0;
  bool shutting_down_ = false;

  mutable std::mutex stats_mutex_;
  EngineStats stats_;
  int64_t started_in_stats_ = 0;
  std::optional<double> step_began_at_;
  std::optional<std::string>
      failure_;  // only the engine thread writes it, so that one reads it unlocked

  std::thread thread_;  // last, since it uses all the rest
};

Engine::Engine(std::unique_ptr<Runner> runner, const EngineOptions& options)
    : loop_(std::make_unique<Loop>(std::move(runner), options)) {}

Engine::~Engine() = default;

Generation Engine::submit(GenerationRequest request, std::function<void()> on_update) {
  return loop_->submit(std::move(request), std::move(on_update));
}

const RunnerLimits& Engine::limits() const { return loop_->limits(); }

EngineStats Engine::stats() const { return loop_->stats(); }

EngineHealth Engine::health() const { return loop_->health(); }

}  // namespace ternd
