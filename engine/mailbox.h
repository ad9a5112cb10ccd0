#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <future>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "engine/scheduler/embedding_job.h"
#include "engine/sequence/sequence.h"

namespace ternd {

class Channel;
class HostedModel;

using ModelId = int64_t;  // never used twice on one thread

// It has either a sequence or a job.
struct Submission {
  std::unique_ptr<Sequence> sequence;
  std::unique_ptr<EmbeddingJob> job;
  std::shared_ptr<Channel> channel;
};

struct Message {
  enum class Kind { kStart, kResume, kStop, kCancel, kWake, kAddModel, kRemoveModel, kShutDown };

  Kind kind;
  ModelId model = 0;
  RequestId request = 0;
  Submission submission;                      // for kStart
  HostedModel* added = nullptr;               // for kAddModel
  std::optional<std::promise<void>> removed;  // for kRemoveModel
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

// Where messages about one model's requests go.
struct Address {
  std::shared_ptr<Mailbox> mailbox;
  ModelId model = 0;
};

}  // namespace ternd
