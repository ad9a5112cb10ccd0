#include "server/metrics/request_series.h"

namespace ternd::metrics {
namespace {

Buckets token_seconds() {
  return {0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.5, 1, 2.5, 5, 10};
}

Buckets request_seconds() {
  return {0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 20, 40, 80, 160, 320, 640, 1280};
}

Buckets token_counts() {
  return {1, 2, 5, 10, 20, 50, 100, 200, 500, 1e3, 2e3, 5e3, 1e4, 2e4, 5e4, 1e5, 2e5, 5e5};
}

Counter& finished(const Scope& in, const char* reason) {
  return in.with("finished_reason", reason).counter("request_success_total", "Finished choices.");
}

}  // namespace

RequestSeries::RequestSeries(const Scope& in)
    : prompt_tokens_(in.counter("prompt_tokens_total", "Prompt tokens, cached ones included.")),
      generated_tokens_(in.counter("generation_tokens_total", "Generated tokens.")),
      stopped_(finished(in, "stop")),
      cut_short_(finished(in, "length")),
      first_token_(in.histogram("time_to_first_token_seconds", "From arrival to the first token.",
                                request_seconds())),
      between_tokens_(in.histogram("inter_token_latency_seconds", "From one token to the next.",
                                   token_seconds())),
      per_token_(in.histogram("request_time_per_output_token_seconds",
                              "A choice's mean time between tokens.", token_seconds())),
      total_(in.histogram("e2e_request_latency_seconds", "From arrival to the last token.",
                          request_seconds())),
      queue_(in.histogram("request_queue_time_seconds", "Time waiting for a slot.",
                          request_seconds())),
      prefill_(in.histogram("request_prefill_time_seconds", "From admission to the first token.",
                            request_seconds())),
      decode_(in.histogram("request_decode_time_seconds", "From the first token to the last.",
                           request_seconds())),
      prompt_size_(
          in.histogram("request_prompt_tokens", "Prompt tokens of a choice.", token_counts())),
      reply_size_(in.histogram("request_generation_tokens", "Generated tokens of a choice.",
                               token_counts())) {}

void RequestSeries::count_prompt(int tokens) { prompt_tokens_.Increment(tokens); }

void RequestSeries::count_first_token(double seconds_since_arrival) {
  generated_tokens_.Increment();
  first_token_.Observe(seconds_since_arrival);
}

void RequestSeries::count_later_tokens(int tokens, double seconds_since_previous) {
  generated_tokens_.Increment(tokens);
  for (int i = 0; i < tokens; ++i) between_tokens_.Observe(seconds_since_previous / tokens);
}

void RequestSeries::count_finish(const FinishedChoice& choice) {
  (choice.hit_length ? cut_short_ : stopped_).Increment();
  total_.Observe(choice.total_seconds);
  queue_.Observe(choice.stats.queue_seconds);
  prefill_.Observe(choice.stats.prefill_seconds);
  decode_.Observe(choice.stats.decode_seconds);
  prompt_size_.Observe(choice.prompt_tokens);
  reply_size_.Observe(choice.generated_tokens);
  if (choice.generated_tokens > 1) {
    per_token_.Observe(choice.stats.decode_seconds / (choice.generated_tokens - 1));
  }
}

TokenTotals RequestSeries::tokens() const {
  return {.prompt = static_cast<int64_t>(prompt_tokens_.Value()),
          .generated = static_cast<int64_t>(generated_tokens_.Value())};
}

}  // namespace ternd::metrics
