#pragma once

#include "server/metrics/metrics.h"
#include "server/metrics/scope.h"

namespace ternd::metrics {

// Tokens and latencies, of one tenant's requests or of everyone's. Thread-safe.
class RequestSeries {
 public:
  explicit RequestSeries(const Scope& in);

  void count_prompt(int tokens);
  void count_first_token(double seconds_since_arrival);
  void count_later_tokens(int tokens, double seconds_since_previous);
  void count_finish(const FinishedChoice& choice);

  TokenTotals tokens() const;

 private:
  Counter& prompt_tokens_;
  Counter& generated_tokens_;
  Counter& stopped_;
  Counter& cut_short_;
  Histogram& first_token_;
  Histogram& between_tokens_;
  Histogram& per_token_;
  Histogram& total_;
  Histogram& queue_;
  Histogram& prefill_;
  Histogram& decode_;
  Histogram& prompt_size_;
  Histogram& reply_size_;
};

}  // namespace ternd::metrics
