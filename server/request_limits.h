#pragma once

#include <cstddef>
#include <cstdint>

#include "server/jinja/budget.h"

namespace ternd {

// Bounds on what a request may hold or ask for. Those of HTTP itself are in http/limits.h.
struct RequestLimits {
  int json_depth = 128;
  int64_t json_values = 3'000'000;
  int64_t queue_length = 2048;     // for a tenant that has none of its own
  size_t queue_bytes = 256 << 20;  // for each tenant's unfinished requests
  jinja::Limits rendering;
  size_t schema_bytes = 4 << 20;       // a request's tools and its answer's schema, as JSON
  int64_t reply_logprobs = 1'000'000;  // in a reply that is not streamed, alternatives included
};

}  // namespace ternd
