#pragma once

#include <span>
#include <string>

#include "server/api/completion.h"
#include "server/api/post.h"
#include "server/api/prompt.h"
#include "server/http/quota.h"

namespace ternd::api {

// An upper estimate of one request's memory, held against its tenant's limit until it ends.
class CompletionMemory {
 public:
  // Reserves memory for the body. This and the next two throw an ApiError if too little is left.
  CompletionMemory(Service& service, const Tenant& tenant, size_t body_bytes);

  void add(size_t bytes);
  void add_prompts(const CompletionRequest& request, std::span<const Prompt> prompts,
                   size_t vocabulary);

  // Counts a reply that is not streamed. This cannot fail, since an admitted request finishes.
  void add_events(std::span<const Event> events);
  size_t reply_bytes() const { return reply_bytes_; }

 private:
  Service& service_;
  std::string tenant_;
  http::Quota::Hold hold_;
  size_t request_bytes_ = 0;
  size_t reply_bytes_ = 0;
};

}  // namespace ternd::api
