#include "engine/hosted_model.h"

#include <algorithm>
#include <chrono>
#include <thread>
#include <utility>

#include "engine/base/error.h"
#include "engine/clock.h"
#include "engine/interface/scheduling_constants.h"
#include "engine/scheduler/run_step.h"

namespace ternd {
namespace {

void check_weight(const Owner& owner) {
  if (owner.weight >= kMinTenantWeight && owner.weight <= kMaxTenantWeight) return;
  fail("the weight is {}, but must be from {} to {}", owner.weight, kMinTenantWeight,
       kMaxTenantWeight);
}

std::function<void()> waker(const Address& address) {
  return [mailbox = address.mailbox] { mailbox->post({.kind = Message::Kind::kWake}); };
}

}  // namespace

HostedModel::HostedModel(std::unique_ptr<Runner> runner, std::unique_ptr<PictureEncoder> pictures,
                         const EngineOptions& options, Address address)
    : limits_(runner->limits()),
      unread_tokens_(options.unread_tokens),
      address_(std::move(address)),
      runner_(std::move(runner)),
      pictures_(std::move(pictures)),
      scheduler_(std::make_unique<Scheduler>(
          limits_, options.slots, options.speculation, runner_->drafter(),
          SchedulerInputs{pictures_.get(), runner_->store(), waker(address_)})) {
  scheduler_->report(stats_);
  stats_.expert_cache = runner_->expert_cache_stats();
}

HostedModel::HostedModel(std::unique_ptr<Encoder> encoder, const EngineOptions& options,
                         Address address)
    : limits_(request_limits(encoder->limits())),
      unread_tokens_(options.unread_tokens),
      address_(std::move(address)),
      encoder_(std::move(encoder)),
      scheduler_(std::make_unique<EncoderScheduler>(encoder_->limits())) {}

std::shared_ptr<Channel> HostedModel::submit(GenerationRequest request,
                                             std::function<void()> on_update) {
  if (limits_.vector_size > 0) fail("the model embeds or ranks, and cannot generate text");
  if (!request.media.empty() && !pictures_) fail("the model has no projector for pictures");
  check_weight(request.owner);
  const RequestId id = next_id_++;
  const bool reports_progress = request.reports_progress;
  auto sequence = std::make_unique<Sequence>(id, std::move(request), limits_, engine_seconds());
  return post(id, {.sequence = std::move(sequence)}, reports_progress, std::move(on_update));
}

std::shared_ptr<Channel> HostedModel::embed(EmbeddingRequest request,
                                            std::function<void()> on_update) {
  if (limits_.vector_size == 0) fail("the model generates text, and cannot embed or rank");
  check_weight(request.owner);
  const RequestId id = next_id_++;
  auto job = std::make_unique<EmbeddingJob>(id, std::move(request), limits_, engine_seconds());
  // A request may have hours of inputs, so a reader with a callback is told as they end.
  const bool reports_progress = on_update != nullptr;
  return post(id, {.job = std::move(job)}, reports_progress, std::move(on_update));
}

std::shared_ptr<Channel> HostedModel::post(RequestId id, Submission submission,
                                           bool reports_progress, std::function<void()> on_update) {
  auto channel = std::make_shared<Channel>(address_, id, unread_tokens_, reports_progress,
                                           std::move(on_update));
  submission.channel = channel;
  ++submitted_;
  address_.mailbox->post({.kind = Message::Kind::kStart,
                          .model = address_.model,
                          .request = id,
                          .submission = std::move(submission)});
  return channel;
}

EngineStats HostedModel::stats() const {
  const std::lock_guard lock(stats_mutex_);
  EngineStats stats = stats_;
  if (failure_) return stats;
  stats.waiting += static_cast<int>(submitted_ - started_in_stats_);
  if (step_began_at_) stats.step_age_seconds = engine_seconds() - *step_began_at_;
  return stats;
}

std::optional<std::string> HostedModel::failure() const {
  const std::lock_guard lock(stats_mutex_);
  return failure_;
}

// After an exception nothing is known of the device or the scheduler, so neither is used again.
// The sequences stay, since the device may still be reading them.
template <typename Work>
void HostedModel::unless_failed(const Work& work) {
  if (failure_) return;
  try {
    work();
  } catch (const std::exception& error) {
    {
      const std::lock_guard lock(stats_mutex_);
      failure_ = error.what();
      stats_.running = stats_.waiting = 0;
      for (TenantStats& tenant : stats_.tenants) tenant.running = tenant.waiting = 0;
    }
    for (auto& [id, active] : active_) active.channel->write_end(FinishReason::kFailed, *failure_);
  }
}

void HostedModel::handle(Message& message) {
  has_changes_ = true;
  if (message.kind != Message::Kind::kStart) {
    unless_failed([&] {
      const auto active = active_.find(message.request);
      if (active == active_.end()) return;  // it has finished since the message was posted
      if (message.kind != Message::Kind::kResume) return end_early(message);
      paged_scheduler().unblock(*active->second.sequence);
    });
    return;
  }
  const std::shared_ptr<Channel> channel = message.submission.channel;
  unless_failed([&] { start(message.request, std::move(message.submission)); });
  if (failure_) channel->write_end(FinishReason::kFailed, *failure_);
}

void HostedModel::poll() {
  unless_failed([&] { scheduler_->poll(engine_seconds()); });
}

void HostedModel::finish_saving() {
  if (!runner_ || runner_->store() == nullptr) return;
  unless_failed([&] {
    for (const auto& [id, active] : active_) withdraw(active);
    const double deadline = engine_seconds() + kDiskPatienceSeconds;
    while (paged_scheduler().is_saving() && engine_seconds() < deadline) {
      scheduler_->poll(engine_seconds());
      if (scheduler_->prepare(engine_seconds(), kUnlimitedTurn)) {
        run_prepared_step();
      } else {
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
      }
    }
  });
}

void HostedModel::publish_changes() {
  if (std::exchange(has_changes_, false)) unless_failed([&] { publish_stats(std::nullopt); });
}

void HostedModel::step(double turn_seconds) {
  unless_failed([&] {
    const double began_at = engine_seconds();
    const bool has_step = scheduler_->prepare(began_at, turn_seconds);
    publish_progress(began_at);
    if (!has_step) return publish_stats(std::nullopt);
    publish_stats(began_at);
    const std::span<Sequence* const> stepped = run_prepared_step();
    publish_stats(std::nullopt);  // first, so that a reader finds its own tokens counted
    for (Sequence* sequence : stepped) {
      if (limits_.vector_size == 0) {
        deliver(*sequence);
      } else if (sequence->output.finish) {
        collect_input(*sequence);
      }
    }
  });
}

void HostedModel::cancel_all() {
  for (auto& [id, active] : active_) active.channel->write_end(FinishReason::kCancelled, "");
}

void HostedModel::start(RequestId id, Submission submission) {
  ++started_;
  const Submission& active = active_.emplace(id, std::move(submission)).first->second;
  if (active.job) return active.job->feed(*scheduler_, next_input_id_, engine_seconds());
  if (active.sequence->output.finish) return deliver(*active.sequence);
  scheduler_->add(*active.sequence);
}

void HostedModel::withdraw(const Submission& active) {
  if (active.job) {
    active.job->withdraw(*scheduler_);
  } else {
    scheduler_->remove(*active.sequence);
  }
}

void HostedModel::end_early(const Message& message) {
  withdraw(active_.at(message.request));
  active_.erase(message.request);
  if (message.kind == Message::Kind::kCancel) ++cancellations_;
}

std::span<Sequence* const> HostedModel::run_prepared_step() {
  if (runner_) return run_step(paged_scheduler(), *runner_, engine_seconds);
  return run_step(static_cast<EncoderScheduler&>(*scheduler_), *encoder_, engine_seconds);
}

// Counts the coming step's prompt tokens already: a reader that leaves during it has used them.
void HostedModel::publish_progress(double now) {
  for (const RequestId id : had_slots_) {
    const auto active = active_.find(id);
    if (active == active_.end()) continue;
    if (active->second.sequence->placement.status == Placement::Status::kRunning) continue;
    active->second.channel->write_pause();
  }
  had_slots_.clear();
  for (Sequence* sequence : scheduler_->running()) {
    if (limits_.vector_size > 0) {
      const Submission& active = active_.at(sequence->input.request);
      active.job->count(*sequence, now);
      active.channel->write_stats(active.job->output.stats);
      continue;
    }
    had_slots_.push_back(sequence->id());
    if (sequence->generated() > 0) continue;
    GenerationStats stats = sequence->output.stats;
    stats.prefilled_tokens =
        std::max(stats.prefilled_tokens, sequence->computed() + sequence->placement.step_tokens);
    active_.at(sequence->id()).channel->write_stats(stats);
  }
}

void HostedModel::deliver(Sequence& sequence) {
  const auto active = active_.find(sequence.id());
  if (!active->second.channel->write(sequence.output)) {
    paged_scheduler().block(sequence);
    has_changes_ = true;
  }
  if (sequence.output.finish) active_.erase(active);
}

void HostedModel::collect_input(Sequence& input) {
  const double now = engine_seconds();
  const auto active = active_.find(input.input.request);
  EmbeddingJob& job = *active->second.job;
  job.collect(input, now);
  if (!job.output.finish) return job.feed(*scheduler_, next_input_id_, now);
  active->second.channel->write(job.output);
  active_.erase(active);
  has_changes_ = true;
}

void HostedModel::publish_stats(std::optional<double> step_began_at) {
  const std::lock_guard lock(stats_mutex_);
  scheduler_->report(stats_);
  if (runner_) stats_.expert_cache = runner_->expert_cache_stats();
  if (limits_.vector_size > 0) count_jobs(stats_);
  stats_.cancellations = cancellations_;
  started_in_stats_ = started_;
  step_began_at_ = step_began_at;
}

// The scheduler counts the inputs that it holds, but the statistics are of requests.
void HostedModel::count_jobs(EngineStats& stats) const {
  stats.running = stats.waiting = 0;
  for (TenantStats& tenant : stats.tenants) tenant.running = tenant.waiting = 0;
  for (const auto& [id, active] : active_) {
    TenantStats& tenant = *std::ranges::lower_bound(stats.tenants, active.job->owner().tenant, {},
                                                    &TenantStats::name);
    ++(active.job->has_begun() ? tenant.running : tenant.waiting);
    ++(active.job->has_begun() ? stats.running : stats.waiting);
  }
}

}  // namespace ternd
