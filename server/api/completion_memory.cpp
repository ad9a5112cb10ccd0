#include "server/api/completion_memory.h"

#include <algorithm>

#include "server/base/api_error.h"

namespace ternd::api {
namespace {

constexpr size_t kBytesPerSequence = 4 << 10;  // the fixed cost of any sequence
constexpr size_t kBytesPerAdjustedToken = 32;  // for each token that has a bias or a penalty

size_t bytes_per_choice(const CompletionRequest& request, const Prompt& prompt, size_t vocabulary) {
  const SamplingParams& sampling = request.sampling;
  size_t adjusted = sampling.logit_bias.size();
  if (sampling.repeat_penalty != 1) {
    const size_t window = sampling.repeat_last_n < 0 ? vocabulary : sampling.repeat_last_n;
    adjusted += std::min({window, prompt.tokens.size(), vocabulary});
  }
  if (sampling.dry.multiplier != 0) adjusted += std::min(prompt.tokens.size(), vocabulary);
  // A choice copies the prompt only once it generates, but all may do that before any ends.
  size_t bytes = kBytesPerSequence + adjusted * kBytesPerAdjustedToken +
                 prompt.tokens.size() * sizeof(Token) + prompt.media.size() * sizeof(MediaSpan) +
                 (request.echo ? prompt.text.size() : 0);
  for (const std::string& stop : request.stops) bytes += stop.size();
  return bytes;
}

}  // namespace

// A body counts for at most a quarter of the limit, so that only the limits on bodies refuse one.
CompletionMemory::CompletionMemory(Service& service, const Tenant& tenant, size_t body_bytes)
    : service_(service), tenant_(tenant.name), hold_(service.queue_memory, tenant_) {
  add(std::min(body_bytes, service.limits.queue_bytes / 4));
}

void CompletionMemory::add_prompts(const CompletionRequest& request,
                                   std::span<const Prompt> prompts, size_t vocabulary) {
  size_t bytes = 0;
  if (const DryParams& dry = request.sampling.dry; dry.multiplier != 0 && dry.breakers) {
    bytes += vocabulary / 8 + dry.breakers->starts.capacity() * sizeof(dry.breakers->starts[0]);
  }
  for (const Prompt& prompt : prompts) {
    // The ActiveCompletion has one copy of the tokens, and its choices share another.
    bytes += (prompt.tokens.capacity() + prompt.tokens.size()) * sizeof(Token) +
             prompt.text.size() + prompt.offsets.size() * sizeof(size_t) +
             request.choices * bytes_per_choice(request, prompt, vocabulary);
  }
  add(bytes);
}

void CompletionMemory::add_events(std::span<const Event> events) {
  for (const Event& event : events) {
    reply_bytes_ +=
        event.text.size() + event.reasoning.size() + event.tokens.size() * sizeof(ScoredToken);
    for (const CallPart& call : event.calls) reply_bytes_ += call.arguments.size();
  }
  if (!events.empty()) hold_.resize(request_bytes_ + reply_bytes_);
}

void CompletionMemory::add(size_t bytes) {
  const size_t limit = service_.limits.queue_bytes;
  request_bytes_ += bytes;
  if (request_bytes_ > limit) {
    throw ApiError(400, "invalid_value",
                   fmt::format("The request would take {} bytes of memory, which exceeds {} "
                               "(limits.queue_memory). Ask for fewer choices or prompts at once.",
                               request_bytes_, limit));
  }
  if (hold_.try_take(bytes)) return;
  service_.metrics.count_rejection(tenant_, Rejection::kQueueFull);
  throw ApiError(503, "queue_full",
                 fmt::format("This tenant's unfinished requests leave no room for this one in its "
                             "{} bytes (limits.queue_memory).",
                             limit))
      .with_headers({{"Retry-After", "1"}});
}

}  // namespace ternd::api
