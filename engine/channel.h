#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <optional>
#include <string>

#include "engine/interface/request.h"

namespace ternd {

// Carries one request's output from the engine thread to its reader.
class Channel {
 public:
  // The writer is asked to stop at `capacity` unread tokens and scores. `on_room` tells it, from
  // the reader's thread, when it may go on.
  Channel(int capacity, std::function<void()> on_update, std::function<void()> on_room);

  // Moves the tokens and scores out of `output`. Returns whether there is room for more.
  bool write(GenerationUpdate& output);

  // Brings the figures up to date, and wakes nobody.
  void write_stats(const GenerationStats& stats);

  // Ends it as kFailed, unless it has ended.
  void write_failure(const std::string& cause);

  GenerationUpdate poll();
  GenerationUpdate wait();  // throws an Error in place of kFailed

  // Ends it from the reader's side; `on_update` is not called once this has returned. Returns
  // false if it had already ended.
  bool close();

 private:
  GenerationUpdate take(std::unique_lock<std::mutex> lock);

  const int capacity_;
  const std::function<void()> on_room_;

  std::mutex mutex_;
  std::condition_variable news_;
  GenerationUpdate unread_;
  std::string failure_;
  bool full_ = false;
  // Until the first write.
  std::optional<std::chrono::steady_clock::time_point> queued_at_ =
      std::chrono::steady_clock::now();

  // A lock of its own, so that a reader may poll while it holds one that `on_update_` takes.
  std::mutex callback_mutex_;
  std::function<void()> on_update_;
};

}  // namespace ternd
