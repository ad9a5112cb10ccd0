#pragma once

#include <optional>
#include <string_view>

#include "server/api/completion.h"
#include "server/api/post.h"

namespace ternd::api {

// One completion's dealings with its tenant's account: admission, charges, and at the end its row
// in the ledger and its line in the log.
class Meter {
 public:
  // Both throw an ApiError if a limit is reached. `check` takes nothing.
  static void check(const Post& post, int sequences);
  Meter(const Post& post, int sequences);

  const http::Headers& headers() const { return headers_; }  // for the reply

  // Charges what is new in `so_far`. These may not be called after `close` or `abandon`.
  void charge(const Usage& so_far);
  void end_sequence() { admission_->end_sequence(); }
  void close(std::string_view outcome, const Usage& used);

  // Closes an unfinished request as `failed`, `shutdown` or `cancelled`, by the server's state and
  // by whether its client was sent an error.
  void abandon(const Usage& used, bool has_failed);

  // Whether the ledger is done with a closed request. A wake follows when that becomes true.
  bool settled() const { return !receipt_ || receipt_->settled(); }

 private:
  Service& service_;
  http::RequestHead head_;  // without its headers
  Caller caller_;
  http::Wake wake_;
  int sequences_;
  http::Headers headers_;
  int64_t charged_tokens_ = 0;
  std::optional<Limiter::Permit> admission_;
  std::optional<Ledger::Receipt> receipt_;
};

}  // namespace ternd::api
