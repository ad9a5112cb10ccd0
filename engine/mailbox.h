#pragma once

#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "engine/sequence/sequence.h"

namespace ternd {

class Channel;

struct Submission {
  std::unique_ptr<Sequence> sequence;
  std::shared_ptr<Channel> channel;
};

struct Message {
  enum class Kind { kStart, kResume, kStop, kCancel, kShutDown };

  Kind kind;
  SequenceId id = 0;
  Submission submission;  // for kStart
};

// Carries messages from other threads to the engine thread, which reads them between steps.
class Mailbox {
 public:
  void post(Message message) {
    const std::lock_guard lock(mutex_);
    messages_.push_back(std::move(message));
    arrived_.notify_one();
  }

  // Replaces `messages` with those that have arrived, in order. With `wait`, it waits for the first
  // message, but only briefly, so that an idle engine still has a heartbeat.
  void take(std::vector<Message>& messages, bool wait) {
    constexpr auto kLongestWait = std::chrono::milliseconds(250);
    messages.clear();
    std::unique_lock lock(mutex_);
    if (wait) arrived_.wait_for(lock, kLongestWait, [this] { return !messages_.empty(); });
    messages.swap(messages_);
  }

 private:
  std::mutex mutex_;
  std::condition_variable arrived_;
  std::vector<Message> messages_;
};

}  // namespace ternd
