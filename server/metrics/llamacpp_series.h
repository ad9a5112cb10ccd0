#pragma once

#include <algorithm>
#include <mutex>
#include <utility>

#include "server/metrics/metrics.h"
#include "server/metrics/scope.h"

namespace ternd::metrics {

// What llama-server reports of finished requests. Thread-safe.
class LlamaCppSeries {
 public:
  explicit LlamaCppSeries(Scope in) : in_(std::move(in)) {}

  void count_finish(const FinishedChoice& choice) {
    const std::lock_guard lock(mutex_);
    prefill_.add(choice.prompt_tokens - choice.stats.cached_tokens, choice.stats.prefill_seconds);
    decode_.add(choice.generated_tokens, choice.stats.decode_seconds);
    longest_.Increment(
        std::max(0.0, choice.prompt_tokens + choice.generated_tokens - longest_.Value()));
  }

 private:
  struct Phase {
    void add(int more_tokens, double more_seconds) const {
      tokens.Increment(more_tokens);
      seconds.Increment(more_seconds);
      if (seconds.Value() > 0) rate.Set(tokens.Value() / seconds.Value());
    }

    Counter& tokens;
    Counter& seconds;
    Gauge& rate;
  };

  const Scope in_;
  std::mutex mutex_;
  Phase prefill_{in_.counter("prompt_tokens_total", "Prompt tokens that were not cached."),
                 in_.counter("prompt_seconds_total", "Time from admission to the first token."),
                 in_.gauge("prompt_tokens_seconds", "Mean prompt tokens a second.")};
  Phase decode_{
      in_.counter("tokens_predicted_total", "Generated tokens."),
      in_.counter("tokens_predicted_seconds_total", "Time from the first token to the last."),
      in_.gauge("predicted_tokens_seconds", "Mean generated tokens a second.")};
  Counter& longest_ = in_.counter("n_tokens_max", "Tokens in the longest sequence so far.");
};

}  // namespace ternd::metrics
