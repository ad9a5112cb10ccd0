#pragma once

#include <span>

#include "server/api/completion.h"
#include "server/api/post.h"
#include "server/api/prompt.h"
#include "server/http/quota.h"

namespace ternd::api {

// One request's part of the memory that its tenant's unfinished requests may take. The figures are
// upper estimates.
class CompletionMemory {
 public:
  // Reserves memory for the body. This and `add_prompts` throw an ApiError if too little is left.
  explicit CompletionMemory(const Post& post);

  void add_prompts(const CompletionRequest& request, std::span<const Prompt> prompts,
                   const Post& post);

  // Counts the events of a reply that is not streamed. It cannot fail: an admitted request
  // finishes.
  void add_events(std::span<const Event> events);
  size_t reply_bytes() const { return reply_bytes_; }

 private:
  void take(size_t bytes, const Post& post);

  http::Quota::Hold hold_;
  size_t request_bytes_ = 0;
  size_t reply_bytes_ = 0;
};

}  // namespace ternd::api
