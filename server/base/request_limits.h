#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

namespace ternd {

// Bounds on rendering one chat template.
struct RenderLimits {
  int64_t steps = 50'000'000;        // a step is about one node of the syntax tree
  int64_t memory_bytes = 256 << 20;  // all strings, containers and output alive at one time
};

// Bounds on what a request may hold or ask for. Those of HTTP itself are in http/limits.h.
struct RequestLimits {
  int json_depth = 128;
  int64_t json_values = 3'000'000;
  int64_t queue_length = 2048;     // for a tenant that has none of its own
  size_t queue_bytes = 256 << 20;  // for each tenant's unfinished requests
  RenderLimits rendering;
  size_t schema_bytes = 4 << 20;       // a request's tools and its answer's schema, as JSON
  int64_t reply_logprobs = 1'000'000;  // in a reply that is not streamed, alternatives included
  std::optional<int> max_tokens;       // a reply is cut here, whatever its request allows
  size_t stored_bytes = 256 << 20;     // for all tenants' stored responses
  double stored_seconds = 86400;
  int images = 256;                             // in a request, its history included
  int64_t image_pixels = int64_t{8192} * 8192;  // in one picture
};

}  // namespace ternd
