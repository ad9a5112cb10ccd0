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
  to.stats = from.stats;
  to.finish = from.finish;
}

bool is_news(const GenerationUpdate& update) {
  return !update.tokens.empty() || !update.prompt_scores.empty() || update.finish;
}

}  // namespace

Channel::Channel(SequenceId id, std::shared_ptr<Mailbox> mailbox, int capacity,
                 std::function<void()> on_update)
    : id_(id),
      mailbox_(std::move(mailbox)),
      capacity_(capacity),
      on_update_(std::move(on_update)) {}

bool Channel::write(GenerationUpdate& output) {
  const bool notify = is_news(output);
  std::unique_lock lock(mutex_);
  if (unread_.finish) return true;
  queued_at_.reset();
  transfer(output, unread_);
  const auto unread = std::ssize(unread_.tokens) + std::ssize(unread_.prompt_scores);
  const bool full = !unread_.finish && unread >= capacity_;
  full_ = full;
  lock.unlock();

  if (notify) {
    news_.notify_all();
    const std::lock_guard callback_lock(callback_mutex_);
    if (on_update_) on_update_();
  }
  return !full;
}

void Channel::write_stats(const GenerationStats& stats) {
  const std::lock_guard lock(mutex_);
  if (unread_.finish) return;
  queued_at_.reset();
  unread_.stats = stats;
}

void Channel::write_failure(const std::string& cause) {
  std::unique_lock lock(mutex_);
  failure_ = cause;
  GenerationUpdate end{.stats = unread_.stats, .finish = FinishReason::kFailed};
  lock.unlock();
  write(end);
}

GenerationUpdate Channel::poll() {
  const std::lock_guard lock(mutex_);
  return take();
}

GenerationUpdate Channel::wait() {
  std::unique_lock lock(mutex_);
  news_.wait(lock, [this] { return is_news(unread_); });
  if (unread_.finish == FinishReason::kFailed) fail("the engine failed: {}", failure_);
  return take();
}

void Channel::close(Message::Kind reason) {
  {
    const std::lock_guard lock(callback_mutex_);
    on_update_ = nullptr;
  }
  const std::lock_guard lock(mutex_);
  if (unread_.finish) return;
  unread_.finish = FinishReason::kCancelled;
  full_ = false;
  news_.notify_all();
  mailbox_->post({.kind = reason, .id = id_});
}

GenerationUpdate Channel::take() {
  if (queued_at_) {
    const auto waited = std::chrono::steady_clock::now() - *queued_at_;
    unread_.stats.queue_seconds = std::chrono::duration<double>(waited).count();
  }
  GenerationUpdate update;
  transfer(unread_, update);
  if (std::exchange(full_, false)) mailbox_->post({.kind = Message::Kind::kResume, .id = id_});
  return update;
}

}  // namespace ternd
