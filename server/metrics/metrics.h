#pragma once

#include <memory>
#include <string>

#include "engine/engine.h"
#include "engine/request.h"

namespace ternd {

struct FinishedChoice {
  bool hit_length = false;
  int prompt_tokens = 0;
  int generated_tokens = 0;
  GenerationStats stats;
  double total_seconds = 0;  // since the request arrived
};

// What /metrics reports. Thread-safe.
class Metrics {
 public:
  explicit Metrics(const std::string& model_name);
  ~Metrics();

  void count_prompt(int tokens);
  void count_first_token(double seconds_since_arrival);
  void count_later_tokens(int tokens, double seconds_since_previous);
  void count_finish(const FinishedChoice& choice);
  void count_error(int status);

  // Everything, in Prometheus's text format.
  std::string scrape(const EngineStats& engine);

 private:
  struct Series;
  std::unique_ptr<Series> series_;
};

}  // namespace ternd
