#pragma once

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <string>

#include "engine/clock.h"
#include "engine/interface/request.h"
#include "engine/mailbox.h"

namespace ternd {

// Carries one request's output from the engine thread to its reader.
class Channel {
 public:
  // `write` asks the engine thread to stop at `capacity` unread tokens and scores. The channel
  // posts to `address` when the reader has caught up, or has left. With `reports_progress`, the
  // prompt's start and each advance in it are news too.
  Channel(Address address, RequestId id, int capacity, bool reports_progress,
          std::function<void()> on_update);

  // Moves the tokens, scores and vectors out of `output`. Returns whether there is room for more.
  bool write(GenerationUpdate& output);

  // Updates the statistics of a request that is running.
  void write_stats(const GenerationStats& stats);

  // Notes that the request has lost its slot.
  void write_pause();

  // Ends the request, unless it has already ended. `cause` is for kFailed.
  void write_end(FinishReason reason, const std::string& cause);

  GenerationUpdate poll();
  GenerationUpdate wait();  // throws an Error in place of kFailed
  RequestProgress progress();

  // Ends the request from the reader's side. `on_update` is not called once this has returned.
  void close(Message::Kind reason);

 private:
  // These need `mutex_` held. `note_running` returns whether the progress is news.
  bool note_running(const GenerationStats& stats);
  void note_queue_time();
  GenerationUpdate take();

  void wake_reader();
  void post(Message::Kind kind) const;

  const Address address_;
  const RequestId id_;
  const int capacity_;
  const bool reports_progress_;
  const double queued_at_ = engine_seconds();

  std::mutex mutex_;
  std::condition_variable news_;
  GenerationUpdate unread_;
  std::string failure_;
  bool full_ = false;
  bool has_progress_ = false;                   // which the reader has yet to see
  RequestState state_ = RequestState::kQueued;  // until `unread_.finish` is set

  // This is separate from `mutex_`, so that a reader may poll under a lock that `on_update_` takes.
  std::mutex callback_mutex_;
  std::function<void()> on_update_;
};

}  // namespace ternd
