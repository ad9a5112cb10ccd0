#pragma once

// server/metrics keeps the Prometheus series: those that requests add to, and copies of the
// engine's totals. Each has a ternd_ name, and many have vLLM's or llama-server's name too.

#include <memory>
#include <span>
#include <string>

#include "engine/interface/request.h"
#include "server/metrics/model_sample.h"
#include "server/metrics/options.h"

namespace ternd {

class DiskTier;

struct FinishedChoice {
  bool hit_length = false;
  int prompt_tokens = 0;
  int generated_tokens = 0;
  GenerationStats stats;
  double total_seconds = 0;  // since the request arrived
};

struct TokenTotals {
  int64_t prompt = 0;
  int64_t generated = 0;
};

// Why a tenant's request was turned away.
enum class Rejection {
  kRequestsPerMinute,
  kTokensPerMinute,
  kTokensPerDay,
  kConcurrentRequests,
  kQueueFull,
};

// How a replica stands with the cluster's database.
struct ClusterSample {
  bool is_connected = false;
  int replicas = 0;
  int64_t unshipped_rows = 0;
  int64_t outages = 0;
};

// The series that requests add to for one model. Thread-safe.
class ModelMetrics {
 public:
  ~ModelMetrics();

  void count_prompt(const std::string& tenant, int tokens);
  void count_first_token(const std::string& tenant, double seconds_since_arrival);
  void count_later_tokens(const std::string& tenant, int tokens, double seconds_since_previous);
  void count_finish(const std::string& tenant, const FinishedChoice& choice);
  void count_tool_parse_failures(int calls);

  // A finished request for embeddings or for a ranking. Its tokens go to `count_prompt`.
  void count_embedding(const std::string& tenant, int inputs, double seconds_since_arrival);

 private:
  friend class Metrics;
  struct Series;

  explicit ModelMetrics(std::unique_ptr<Series> series);

  std::unique_ptr<Series> series_;
};

// What /metrics reports. Thread-safe. A `tenant` or a `model` becomes a label, so it must come from
// the configuration and never from a request.
class Metrics {
 public:
  explicit Metrics(const MetricAliases& also_as = {});
  ~Metrics();

  // It lives as long as this does, so its counts outlast the model's unloading.
  ModelMetrics& of(const std::string& model);

  // Call this before the first scrape. The tier, if not null, must outlive the last one.
  void watch(const DiskTier* disk);

  // Starts the tenant's series at zero, so that `rate` sees its first request. It may be called
  // again.
  void add_tenant(const std::string& tenant);

  void count_rejection(const std::string& tenant, Rejection reason);
  void count_error(int status);
  void count_ledger_failures(int rows);
  void count_reload(bool succeeded);
  void set_ledger_recording(bool is_recording);
  void set_cluster(const ClusterSample& sample);  // until then, it has no series

  TokenTotals tokens(const std::string& tenant);  // of all models

  // Gives every series, in Prometheus's text format.
  std::string scrape(std::span<const ModelSample> models);

 private:
  struct Series;
  std::unique_ptr<Series> series_;
};

}  // namespace ternd
