#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "engine/interface/request.h"
#include "engine/mailbox.h"

namespace ternd {

// Carries one request's output from the engine thread to its reader.
class Channel {
 public:
  // `write` asks the engine thread to stop at `capacity` unread tokens and scores. The channel
  // posts to `mailbox` when the reader has caught up, or has left.
  Channel(SequenceId id, std::shared_ptr<Mailbox> mailbox, int capacity,
          std::function<void()> on_update);

  // Moves the tokens and scores out of `output`. Returns whether there is room for more.
  bool write(GenerationUpdate& output);

  // Updates the statistics without waking the reader.
  void write_stats(const GenerationStats& stats);

  // Ends the request as kFailed, unless it has already ended.
  void write_failure(const std::string& cause);

  GenerationUpdate poll();
  GenerationUpdate wait();  // throws an Error in place of kFailed

  // Ends the request from the reader's side. `on_update` is not called once this has returned.
  void close(Message::Kind reason);

 private:
  GenerationUpdate take();  // needs `mutex_` held

  const SequenceId id_;
  const std::shared_ptr<Mailbox> mailbox_;
  const int capacity_;

  std::mutex mutex_;
  std::condition_variable news_;
  GenerationUpdate unread_;
  std::string failure_;
  bool full_ = false;
  // Set until the first write, so that a reader sees the queue time grow.
  std::optional<std::chrono::steady_clock::time_point> queued_at_ =
      std::chrono::steady_clock::now();

  // This is separate from `mutex_`, so that a reader may poll under a lock that `on_update_` takes.
  std::mutex callback_mutex_;
  std::function<void()> on_update_;
};

}  // namespace ternd
