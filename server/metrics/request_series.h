#pragma once

#include <utility>

#include "server/metrics/metrics.h"
#include "server/metrics/scope.h"

namespace ternd::metrics {

// Tokens and latencies, of one tenant's requests or of everyone's. Thread-safe.
class RequestSeries {
 public:
  explicit RequestSeries(Scope in) : in_(std::move(in)) {}

  void count_prompt(int tokens) { prompt_tokens_.Increment(tokens); }

  void count_first_token(double seconds_since_arrival) {
    generated_tokens_.Increment();
    first_token_.Observe(seconds_since_arrival);
  }

  void count_later_tokens(int tokens, double seconds_since_previous) {
    generated_tokens_.Increment(tokens);
    for (int i = 0; i < tokens; ++i) between_tokens_.Observe(seconds_since_previous / tokens);
  }

  void count_finish(const FinishedChoice& choice) {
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

  void count_embedding(double seconds_since_arrival) {
    stopped_.Increment();
    total_.Observe(seconds_since_arrival);
  }

  TokenTotals tokens() const {
    return {.prompt = static_cast<int64_t>(prompt_tokens_.Value()),
            .generated = static_cast<int64_t>(generated_tokens_.Value())};
  }

 private:
  Counter& finished(const char* reason) const {
    return in_.with("finished_reason", reason)
        .counter("request_success_total", "Finished choices.");
  }

  Histogram& token_time(const char* name, const char* help) const {
    return in_.histogram(
        name, help,
        {0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.5, 1, 2.5, 5, 10});
  }

  Histogram& request_time(const char* name, const char* help) const {
    return in_.histogram(
        name, help,
        {0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 20, 40, 80, 160, 320, 640, 1280});
  }

  Histogram& token_count(const char* name, const char* help) const {
    return in_.histogram(
        name, help,
        {1, 2, 5, 10, 20, 50, 100, 200, 500, 1e3, 2e3, 5e3, 1e4, 2e4, 5e4, 1e5, 2e5, 5e5});
  }

  const Scope in_;
  Counter& prompt_tokens_ =
      in_.counter("prompt_tokens_total", "Prompt tokens, cached ones included.");
  Counter& generated_tokens_ = in_.counter("generation_tokens_total", "Generated tokens.");
  Counter& stopped_ = finished("stop");
  Counter& cut_short_ = finished("length");
  Histogram& first_token_ =
      request_time("time_to_first_token_seconds", "From arrival to the first token.");
  Histogram& between_tokens_ =
      token_time("inter_token_latency_seconds", "From one token to the next.");
  Histogram& per_token_ =
      token_time("request_time_per_output_token_seconds", "A choice's mean time between tokens.");
  Histogram& total_ =
      request_time("e2e_request_latency_seconds", "From arrival to the last token.");
  Histogram& queue_ = request_time("request_queue_time_seconds", "Time waiting for a slot.");
  Histogram& prefill_ =
      request_time("request_prefill_time_seconds", "From admission to the first token.");
  Histogram& decode_ =
      request_time("request_decode_time_seconds", "From the first token to the last.");
  Histogram& prompt_size_ = token_count("request_prompt_tokens", "Prompt tokens of a choice.");
  Histogram& reply_size_ =
      token_count("request_generation_tokens", "Generated tokens of a choice.");
};

}  // namespace ternd::metrics
