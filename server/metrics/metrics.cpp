#include "server/metrics/metrics.h"

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

#include <algorithm>
#include <mutex>

namespace ternd {
namespace {

using prometheus::Counter;
using prometheus::Family;
using prometheus::Gauge;
using prometheus::Histogram;
using Buckets = Histogram::BucketBoundaries;

Buckets token_seconds() {
  return {0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.5, 1, 2.5, 5, 10};
}

Buckets request_seconds() {
  return {0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 20, 40, 80, 160, 320, 640, 1280};
}

Buckets token_counts() {
  return {1, 2, 5, 10, 20, 50, 100, 200, 500, 1e3, 2e3, 5e3, 1e4, 2e4, 5e4, 1e5, 2e5, 5e5};
}

// A registry whose series all carry the model's name.
class ModelRegistry {
 public:
  explicit ModelRegistry(const std::string& model_name) : labels_{{"model_name", model_name}} {}

  Family<Counter>& counters(const char* name, const char* help) {
    return prometheus::BuildCounter().Name(name).Help(help).Labels(labels_).Register(registry_);
  }

  Family<Gauge>& gauges(const char* name, const char* help) {
    return prometheus::BuildGauge().Name(name).Help(help).Labels(labels_).Register(registry_);
  }

  Counter& counter(const char* name, const char* help) { return counters(name, help).Add({}); }
  Gauge& gauge(const char* name, const char* help) { return gauges(name, help).Add({}); }

  Histogram& histogram(const char* name, const char* help, const Buckets& buckets) {
    auto builder = prometheus::BuildHistogram().Name(name).Help(help).Labels(labels_);
    return builder.Register(registry_).Add({}, buckets);
  }

  std::string text() const { return prometheus::TextSerializer().Serialize(registry_.Collect()); }

 private:
  prometheus::Labels labels_;
  prometheus::Registry registry_;
};

// Copies of the engine's own figures, made at each scrape.
class EngineSeries {
 public:
  explicit EngineSeries(ModelRegistry& registry) : in_(registry) {}

  void update(const EngineStats& stats) {
    const std::lock_guard lock(mutex_);
    running_.Set(stats.running);
    waiting_.Set(stats.waiting);
    cache_usage_.Set(static_cast<double>(stats.pages_in_use) / std::max(stats.pages, 1));
    pages_.Add({{"state", "in_use"}}).Set(stats.pages_in_use);
    pages_.Add({{"state", "cached"}}).Set(stats.pages_cached);
    pages_.Add({{"state", "free"}}).Set(stats.pages - stats.pages_in_use - stats.pages_cached);
    step_age_.Set(stats.step_age_seconds);
    raise(preemptions_, stats.preemptions);
    raise(cache_queries_, stats.cache_query_tokens);
    raise(cache_hits_, stats.cache_hit_tokens);
    raise(steps_, stats.steps);
    raise(computed_, stats.computed_tokens);
    raise(cancellations_, stats.cancellations);
  }

 private:
  static void raise(Counter& counter, int64_t total) {
    counter.Increment(static_cast<double>(total) - counter.Value());
  }

  ModelRegistry& in_;
  std::mutex mutex_;
  Gauge& running_ = in_.gauge("vllm:num_requests_running", "Sequences that hold a slot.");
  Gauge& waiting_ = in_.gauge("vllm:num_requests_waiting", "Sequences queued or paused.");
  Gauge& cache_usage_ = in_.gauge("vllm:kv_cache_usage_perc",
                                  "Share of the pages held by unfinished sequences, from 0 to 1.");
  Family<Gauge>& pages_ = in_.gauges("ternd_cache_pages", "Pages of the KV cache.");
  Gauge& step_age_ =
      in_.gauge("ternd_step_age_seconds", "How long the present step has run; 0 when idle.");
  Counter& preemptions_ =
      in_.counter("vllm:num_preemptions_total", "Sequences paused for lack of pages.");
  Counter& cache_queries_ =
      in_.counter("vllm:prefix_cache_queries_total", "Tokens looked up in the prefix cache.");
  Counter& cache_hits_ =
      in_.counter("vllm:prefix_cache_hits_total", "Tokens found in the prefix cache.");
  Counter& steps_ = in_.counter("ternd_steps_total", "Engine steps.");
  Counter& computed_ = in_.counter("ternd_computed_tokens_total", "Tokens run through the model.");
  Counter& cancellations_ =
      in_.counter("ternd_cancellations_total", "Sequences cancelled by a disconnect.");
};

}  // namespace

struct Metrics::Series {
  explicit Series(const std::string& model_name) : in(model_name) {}

  ModelRegistry in;
  EngineSeries engine{in};
  Counter& prompt_tokens =
      in.counter("vllm:prompt_tokens_total", "Prompt tokens, cached ones included.");
  Counter& generated_tokens = in.counter("vllm:generation_tokens_total", "Generated tokens.");
  Family<Counter>& finished = in.counters("vllm:request_success_total", "Finished choices.");
  Counter& stopped = finished.Add({{"finished_reason", "stop"}});
  Counter& cut_short = finished.Add({{"finished_reason", "length"}});
  Family<Counter>& errors = in.counters("ternd_request_errors_total", "Error responses.");
  Histogram& first_token = in.histogram("vllm:time_to_first_token_seconds",
                                        "From arrival to the first token.", request_seconds());
  Histogram& between_tokens = in.histogram("vllm:inter_token_latency_seconds",
                                           "From one token to the next.", token_seconds());
  Histogram& per_token = in.histogram("vllm:request_time_per_output_token_seconds",
                                      "A choice's mean time between tokens.", token_seconds());
  Histogram& total = in.histogram("vllm:e2e_request_latency_seconds",
                                  "From arrival to the last token.", request_seconds());
  Histogram& queue = in.histogram("vllm:request_queue_time_seconds", "Time waiting for a slot.",
                                  request_seconds());
  Histogram& prefill = in.histogram("vllm:request_prefill_time_seconds",
                                    "From admission to the first token.", request_seconds());
  Histogram& decode = in.histogram("vllm:request_decode_time_seconds",
                                   "From the first token to the last.", request_seconds());
  Histogram& prompt_size =
      in.histogram("vllm:request_prompt_tokens", "Prompt tokens of a choice.", token_counts());
  Histogram& reply_size = in.histogram("vllm:request_generation_tokens",
                                       "Generated tokens of a choice.", token_counts());
};

Metrics::Metrics(const std::string& model_name) : series_(std::make_unique<Series>(model_name)) {}

Metrics::~Metrics() = default;

void Metrics::count_prompt(int tokens) { series_->prompt_tokens.Increment(tokens); }

void Metrics::count_first_token(double seconds_since_arrival) {
  series_->generated_tokens.Increment();
  series_->first_token.Observe(seconds_since_arrival);
}

void Metrics::count_later_tokens(int tokens, double seconds_since_previous) {
  series_->generated_tokens.Increment(tokens);
  for (int i = 0; i < tokens; ++i) series_->between_tokens.Observe(seconds_since_previous / tokens);
}

void Metrics::count_finish(const FinishedChoice& choice) {
  (choice.hit_length ? series_->cut_short : series_->stopped).Increment();
  series_->total.Observe(choice.total_seconds);
  series_->queue.Observe(choice.stats.queue_seconds);
  series_->prefill.Observe(choice.stats.prefill_seconds);
  series_->decode.Observe(choice.stats.decode_seconds);
  series_->prompt_size.Observe(choice.prompt_tokens);
  series_->reply_size.Observe(choice.generated_tokens);
  if (choice.generated_tokens > 1) {
    series_->per_token.Observe(choice.stats.decode_seconds / (choice.generated_tokens - 1));
  }
}

void Metrics::count_error(int status) {
  series_->errors.Add({{"status", std::to_string(status)}}).Increment();
}

std::string Metrics::scrape(const EngineStats& engine) {
  series_->engine.update(engine);
  return series_->in.text();
}

}  // namespace ternd
