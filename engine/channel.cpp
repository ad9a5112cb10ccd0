#include "engine/channel.h"

#include <utility>

#include "engine/base/error.h"

namespace ternd {
namespace {

// Both vectors keep their memory, so the engine thread does not allocate for each token.
void transfer(std::vector<SampledToken>& from, std::vector<SampledToken>& to) {
  to.insert(to.end(), from.begin(), from.end());
  from.clear();
}

void transfer(GenerationUpdate& from, GenerationUpdate& to) {
  transfer(from.prompt_scores, to.prompt_scores);
  transfer(from.tokens, to.tokens);
  if (!from.vectors.empty()) to.vectors = std::exchange(from.vectors, {});
  to.refusal = from.refusal;
  to.stats = from.stats;
  to.finish = from.finish;
}

bool is_news(const GenerationUpdate& update) {
  return !update.tokens.empty() || !update.prompt_scores.empty() || update.finish;
}

}  // namespace

Channel::Channel(Address address, RequestId id, int capacity, bool reports_progress,
                 std::function<void()> on_update)
    : address_(std::move(address)),
      id_(id),
      capacity_(capacity),
      reports_progress_(reports_progress),
      on_update_(std::move(on_update)) {}

bool Channel::write(GenerationUpdate& output) {
  std::unique_lock lock(mutex_);
  if (unread_.finish) return true;
  const bool notify = note_running(output.stats) || is_news(output);
  transfer(output, unread_);
  const auto unread = std::ssize(unread_.tokens) + std::ssize(unread_.prompt_scores);
  const bool full = !unread_.finish && unread >= capacity_;
  full_ = full;
  if (full) state_ = RequestState::kPaused;
  lock.unlock();
  if (notify) wake_reader();
  return !full;
}

void Channel::write_stats(const GenerationStats& stats) {
  std::unique_lock lock(mutex_);
  if (unread_.finish) return;
  const bool notify = note_running(stats);
  lock.unlock();
  if (notify) wake_reader();
}

void Channel::write_pause() {
  const std::lock_guard lock(mutex_);
  state_ = RequestState::kPaused;
}

void Channel::write_end(FinishReason reason, const std::string& cause) {
  std::unique_lock lock(mutex_);
  if (unread_.finish) return;
  note_queue_time();
  failure_ = cause;
  unread_.finish = reason;
  full_ = false;
  lock.unlock();
  wake_reader();
}

GenerationUpdate Channel::poll() {
  const std::lock_guard lock(mutex_);
  return take();
}

GenerationUpdate Channel::wait() {
  std::unique_lock lock(mutex_);
  news_.wait(lock, [this] { return has_progress_ || is_news(unread_); });
  if (!unread_.refusal.empty()) throw Error(unread_.refusal);
  if (unread_.finish == FinishReason::kFailed) fail("the engine failed: {}", failure_);
  return take();
}

RequestProgress Channel::progress() {
  const std::lock_guard lock(mutex_);
  note_queue_time();
  return {.state = unread_.finish ? RequestState::kFinished : state_, .stats = unread_.stats};
}

void Channel::close(Message::Kind reason) {
  {
    const std::lock_guard lock(callback_mutex_);
    on_update_ = nullptr;
  }
  const std::lock_guard lock(mutex_);
  if (unread_.finish) return;
  note_queue_time();
  unread_.finish = FinishReason::kCancelled;
  full_ = false;
  news_.notify_all();
  post(reason);
}

bool Channel::note_running(const GenerationStats& stats) {
  const bool has_advanced =
      state_ == RequestState::kQueued || stats.prompt_progress > unread_.stats.prompt_progress;
  state_ = stats.generated_tokens > 0 ? RequestState::kGenerating : RequestState::kPrompt;
  unread_.stats = stats;
  if (!reports_progress_ || !has_advanced) return false;
  has_progress_ = true;
  return true;
}

// The engine writes nothing for a queued request, but its reader should see the time grow.
void Channel::note_queue_time() {
  if (state_ != RequestState::kQueued || unread_.finish) return;
  unread_.stats.queue_seconds = engine_seconds() - queued_at_;
}

GenerationUpdate Channel::take() {
  note_queue_time();
  GenerationUpdate update;
  transfer(unread_, update);
  has_progress_ = false;
  if (std::exchange(full_, false)) post(Message::Kind::kResume);
  return update;
}

void Channel::wake_reader() {
  news_.notify_all();
  const std::lock_guard lock(callback_mutex_);
  if (on_update_) on_update_();
}

void Channel::post(Message::Kind kind) const {
  address_.mailbox->post({.kind = kind, .model = address_.model, .request = id_});
}

}  // namespace ternd
