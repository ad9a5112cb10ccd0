#pragma once

#include <mutex>

#include "server/metrics/metrics.h"
#include "server/metrics/scope.h"

namespace ternd::metrics {

// What llama-server reports of finished requests. Thread-safe.
class LlamaCppSeries {
 public:
  explicit LlamaCppSeries(const Scope& in);

  void count_finish(const FinishedChoice& choice);

 private:
  struct Phase {
    void add(int more_tokens, double more_seconds) const;

    Counter& tokens;
    Counter& seconds;
    Gauge& rate;
  };

  std::mutex mutex_;
  Phase prefill_;
  Phase decode_;
  Counter& longest_;
};

}  // namespace ternd::metrics
