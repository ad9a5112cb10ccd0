#include "server/metrics/llamacpp_series.h"

#include <algorithm>

namespace ternd::metrics {

LlamaCppSeries::LlamaCppSeries(const Scope& in)
    : prefill_{in.counter("prompt_tokens_total", "Prompt tokens that were not cached."),
               in.counter("prompt_seconds_total", "Time from admission to the first token."),
               in.gauge("prompt_tokens_seconds", "Mean prompt tokens a second.")},
      decode_{
          in.counter("tokens_predicted_total", "Generated tokens."),
          in.counter("tokens_predicted_seconds_total", "Time from the first token to the last."),
          in.gauge("predicted_tokens_seconds", "Mean generated tokens a second.")},
      longest_(in.counter("n_tokens_max", "Tokens in the longest sequence so far.")) {}

void LlamaCppSeries::count_finish(const FinishedChoice& choice) {
  const std::lock_guard lock(mutex_);
  prefill_.add(choice.prompt_tokens - choice.stats.cached_tokens, choice.stats.prefill_seconds);
  decode_.add(choice.generated_tokens, choice.stats.decode_seconds);
  longest_.Increment(
      std::max(0.0, choice.prompt_tokens + choice.generated_tokens - longest_.Value()));
}

void LlamaCppSeries::Phase::add(int more_tokens, double more_seconds) const {
  tokens.Increment(more_tokens);
  seconds.Increment(more_seconds);
  if (seconds.Value() > 0) rate.Set(tokens.Value() / seconds.Value());
}

}  // namespace ternd::metrics
