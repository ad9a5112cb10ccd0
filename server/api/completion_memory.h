#pragma once

#include <span>

#include "server/api/completion.h"
#include "server/api/post.h"
#include "server/api/prompt.h"
#include "server/http/quota.h"

namespace ternd::api {

// One job's part of the memory that its tenant's unfinished requests may take. The figures are
// estimates from above.
class CompletionMemory {
 public:
  // Takes room for what is kept of the body. This and `add_prompts` throw an ApiError if there is
  // none.
  explicit CompletionMemory(const Post& post);

  void add_prompts(const CompletionRequest& request, std::span<const Prompt> prompts,
                   const Post& post);

  // For a reply that is kept until it is whole. A job that was admitted finishes, so this cannot
  // fail.
  void add_events(std::span<const Event> events);
  size_t reply_bytes() const { return reply_bytes_; }

 private:
  void take(size_t bytes, const Post& post);

  http::Quota::Hold hold_;
  size_t request_bytes_ = 0;
  size_t reply_bytes_ = 0;
};

}  // namespace ternd::api
