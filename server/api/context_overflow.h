#pragma once

#include <fmt/core.h>

#include <cstddef>
#include <string>

#include "server/base/api_error.h"

namespace ternd::api {

// Clients match the start of this message to learn that they should shorten their history.
class ContextOverflow : public ApiError {
 public:
  ContextOverflow(size_t tokens, size_t context, const std::string& field)
      : ApiError(400, "context_length_exceeded",
                 fmt::format("This model's maximum context length is {} tokens. However, your "
                             "prompt has {} tokens, which leaves no room for a reply.",
                             context, tokens),
                 field),
        tokens_(tokens),
        context_(context) {}

  size_t tokens() const { return tokens_; }
  size_t context() const { return context_; }

 private:
  size_t tokens_;
  size_t context_;
};

}  // namespace ternd::api
