#pragma once

#include <span>

#include "server/api/completion.h"
#include "server/api/post.h"
#include "server/api/prompt.h"
#include "server/http/quota.h"

namespace ternd::api {

// An upper estimate of one request's memory, held against its tenant's limit until it ends.
class CompletionMemory {
 public:
  // Reserves memory for the body. This and `add_prompts` throw an ApiError if too little is left.
  explicit CompletionMemory(const Post& post);

  void add_prompts(const CompletionRequest& request, std::span<const Prompt> prompts,
                   const Post& post);

  // Counts a reply that is not streamed. This cannot fail, since an admitted request finishes.
  void add_events(std::span<const Event> events);
  size_t reply_bytes() const { return reply_bytes_; }

 private:
  void take(size_t bytes, const Post& post);

  http::Quota::Hold hold_;
  size_t request_bytes_ = 0;
  size_t reply_bytes_ = 0;
};

}  // namespace ternd::api
