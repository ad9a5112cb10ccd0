#pragma once

#include <atomic>
#include <functional>
#include <optional>

#include "server/api/completion_memory.h"
#include "server/api/model_choice.h"

namespace ternd::api {

// A request whose model is not loaded yet. It counts against its tenant's memory, is on the list
// of requests, and if it is for a stream, sends keep-alives.
class ModelWait final : public http::PostponedReply {
 public:
  // Serves the request, or refuses it. It is called on a worker, and must not throw.
  using Continuation = std::function<http::Reply(const ModelWait&)>;

  // `stream` is the route's. Throws an ApiError if the tenant has no memory left.
  ModelWait(ModelClaim claim, const Call& call, size_t body_bytes, const StreamForm* stream,
            const http::Wake& wake, Continuation continuation);
  ~ModelWait() override;

  bool poll() override;
  std::string keep_alive() override;
  std::string_view content_type() const override { return stream_->content_type; }
  http::Reply resume() override;
  size_t bytes() const override { return body_bytes_; }

  // Gives null while the wait lasts. Throws an ApiError if it has ended with no model.
  ModelHandle model() const;

  double seconds() const;
  const StreamForm* begun_stream() const { return has_begun_stream_ ? stream_ : nullptr; }

 private:
  Service& service_;
  http::RequestHead head_;  // without its headers
  Caller caller_;
  ModelTicket ticket_;
  size_t body_bytes_;
  const StreamForm* stream_;  // null if the request is for a whole reply
  Continuation continuation_;
  http::Clock::time_point start_ = http::Clock::now();
  bool has_begun_stream_ = false;
  std::atomic<bool> is_cancelled_ = false;
  // Both are dropped when the request goes on, since it then takes its own.
  std::optional<CompletionMemory> memory_;
  std::optional<RequestList::Entry> entry_;
};

}  // namespace ternd::api
