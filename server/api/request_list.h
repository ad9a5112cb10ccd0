#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "engine/engine.h"
#include "server/base/api_error.h"
#include "server/http/handler.h"
#include "server/tenants/caller.h"

namespace ternd::api {

// In the order in which a request passes them, except that a paused one has run already.
enum class Activity { kLoading, kQueued, kPaused, kPrefill, kDecode };

// What one of a request's unfinished or finished sequences is doing. An embedding request, and a
// request that waits for its model, count as one sequence.
struct SequenceStatus {
  Activity activity = Activity::kLoading;
  bool is_finished = false;
  int64_t generated_tokens = 0;
};

// What may be shown of an unfinished request. It has nothing of its text.
struct RequestStatus {
  std::string id;
  std::string tenant;
  std::string user;
  std::string model;
  std::string path;
  http::Clock::time_point received;
  int64_t prompt_tokens = 0;
  int max_tokens = 0;
  int64_t number = 0;                     // the list gives each request its own
  std::vector<SequenceStatus> sequences;  // the list fills this
};

// Has no tokens yet.
RequestStatus status_of(const http::RequestHead& head, const Caller& caller,
                        const std::string& model);

std::vector<SequenceStatus> look_at(const std::vector<RequestWatch>& watches);

// What the client of a cancelled request is told.
ApiError cancellation();

// The requests that are running, queued, or waiting for a model. Thread-safe.
class RequestList {
 public:
  // Both are called with the list locked, so neither may use the list.
  struct Controls {
    std::function<std::vector<SequenceStatus>()> look;  // on any thread
    std::function<void()> cancel;                       // on the thread that calls `cancel`
  };

 private:
  struct Row {
    RequestStatus status;
    Controls controls;
    bool is_cancelled = false;
  };

 public:
  // Lists a request until it is cancelled, or this is destroyed.
  class Entry {
   public:
    Entry(RequestList& list, RequestStatus status, Controls controls);
    ~Entry();
    Entry(const Entry&) = delete;
    Entry& operator=(const Entry&) = delete;

   private:
    RequestList& list_;
    std::list<Row>::iterator row_;
  };

  // Gives the oldest first. An empty `tenant` stands for all.
  std::vector<RequestStatus> statuses(std::string_view tenant) const;

  // Cancels the tenant's requests with this id, which may be several since clients can choose ids.
  // Gives whether there was any. An empty `tenant` stands for any one, and an ApiError is thrown if
  // several have the id. It must be called on the network thread, which is where replies are read.
  bool cancel(std::string_view id, std::string_view tenant);

 private:
  static bool is_shown(const Row& row, std::string_view tenant);

  mutable std::mutex mutex_;
  std::list<Row> rows_;
  int64_t next_number_ = 0;
};

}  // namespace ternd::api
