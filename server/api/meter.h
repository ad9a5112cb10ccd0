#pragma once

#include <optional>
#include <string_view>

#include "server/api/completion.h"
#include "server/api/post.h"

namespace ternd::api {

// Accounts for one request: it takes a permit from the tenant's limiter, charges tokens, and at
// the end writes the request's row in the ledger and its line in the log.
class Meter {
 public:
  // Both throw an ApiError if a limit is reached. `check` takes no permit.
  static void check(Service& service, const Tenant& tenant, int sequences);
  Meter(const Post& post, int sequences);  // the post's model must outlive it

  const http::Headers& headers() const { return headers_; }  // for the reply

  // Charges what is new in `so_far`. These may not be called after `close` or `abandon`.
  void charge(const Usage& so_far);
  void end_sequence() { permit_->end_sequence(); }
  void close(std::string_view outcome, const Usage& used);

  // Closes an unfinished request as `failed`, `shutdown` or `cancelled`, by the server's state and
  // by whether its client was sent an error.
  void abandon(const Usage& used, bool has_failed);

  // Whether the ledger has dealt with a closed request. The connection is woken when it has.
  bool settled() const { return !receipt_ || receipt_->settled(); }

 private:
  Service& service_;
  const ServedModel& model_;
  http::RequestHead head_;  // without its headers
  Caller caller_;
  http::Wake wake_;
  int sequences_;
  http::Headers headers_;
  int64_t charged_tokens_ = 0;
  std::optional<Limiter::Permit> permit_;
  std::optional<Ledger::Receipt> receipt_;
};

}  // namespace ternd::api
