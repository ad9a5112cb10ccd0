#include "server/metrics/metrics.h"

#include <prometheus/text_serializer.h>

#include <array>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <vector>

#include "engine/disk/disk_tier.h"
#include "server/base/logging.h"
#include "server/metrics/disk_series.h"
#include "server/metrics/engine_series.h"
#include "server/metrics/llamacpp_series.h"
#include "server/metrics/request_series.h"

namespace ternd {
namespace {

// In the order of Rejection.
constexpr std::array kRejectionReasons{"requests_per_minute", "tokens_per_minute", "tokens_per_day",
                                       "concurrent_requests", "queue_full"};

// What belongs to no one model. It is copied at each scrape, since its label can change.
struct ServerTotals {
  std::map<std::string, std::array<double, kRejectionReasons.size()>> rejections;  // by tenant
  std::map<int, double> errors;                                                    // by status
  double ledger_failures = 0;
  double good_reloads = 0;
  double bad_reloads = 0;
  bool is_recording = false;
  std::optional<ClusterSample> cluster;
};

void add_rejections(const metrics::Scope& in, double count) {
  in.counter("admission_rejections_total", "Requests refused by a limit or a full queue.")
      .Increment(count);
}

void add_reloads(const metrics::Scope& in, const char* result, double count) {
  in.with("result", result)
      .counter("config_reloads_total", "Reloads of the configuration.")
      .Increment(count);
}

void add_cluster_series(const metrics::Scope& in, const ClusterSample& sample) {
  in.gauge("cluster_connected", "Whether usage and limits are being shared with other replicas.")
      .Set(sample.is_connected ? 1 : 0);
  in.gauge("cluster_replicas", "Replicas that share the database now.").Set(sample.replicas);
  in.gauge("cluster_unshipped_rows", "Rows of the ledger that the database may lack.")
      .Set(static_cast<double>(sample.unshipped_rows));
  in.counter("cluster_outages_total", "Times that the database became unusable.")
      .Increment(static_cast<double>(sample.outages));
}

void add_server_series(const metrics::Scopes& in, const ServerTotals& totals,
                       const MetricAliases& also_as) {
  if (also_as.vllm) add_rejections(in.vllm, 0);
  for (const auto& [tenant, counts] : totals.rejections) {
    const metrics::Scope own = in.ternd.with("tenant", tenant);
    for (size_t reason = 0; reason < counts.size(); ++reason) {
      add_rejections(own.with("reason", kRejectionReasons[reason]), counts[reason]);
      if (also_as.vllm) add_rejections(in.vllm, counts[reason]);
    }
  }
  for (const auto& [status, count] : totals.errors) {
    in.ternd.with("status", std::to_string(status))
        .counter("request_errors_total", "Error responses.")
        .Increment(count);
  }
  in.ternd.gauge("ledger_recording", "Whether usage is being recorded.")
      .Set(totals.is_recording ? 1 : 0);
  in.ternd
      .counter("ledger_write_failures_total",
               "Rows that the usage ledger could not store at the first try.")
      .Increment(totals.ledger_failures);
  if (totals.cluster) add_cluster_series(in.ternd, *totals.cluster);
  add_reloads(in.ternd, "success", totals.good_reloads);
  add_reloads(in.ternd, "failure", totals.bad_reloads);
  in.ternd.counter("log_lines_dropped_total", "Lines lost since standard error was not read.")
      .Increment(static_cast<double>(dropped_log_lines()));
}

// An engine knows only the tenants that have used it.
void add_unseen_tenants(const ServerTotals& totals, std::vector<TenantStats>& seen) {
  std::set<std::string> names;
  for (const TenantStats& tenant : seen) names.insert(tenant.name);
  for (const auto& tenant : totals.rejections) {
    if (!names.contains(tenant.first)) seen.push_back({.name = tenant.first});
  }
}

}  // namespace

struct ModelMetrics::Series {
  Series(const metrics::Scopes& scopes, metrics::LlamaCppSeries* shared)
      : in(scopes), llamacpp(shared) {}

  // A scrape keeps the registry locked while it collects, so the series that the network thread
  // adds to are looked up once, here.
  struct TenantSeries {
    explicit TenantSeries(const metrics::Scope& own)
        : requests(own),
          inputs(own.counter("embedding_inputs_total", "Inputs that were embedded or ranked.")) {}

    metrics::RequestSeries requests;
    metrics::Counter& inputs;
  };

  TenantSeries& all_of(const std::string& tenant) {
    const std::lock_guard lock(mutex);
    if (const auto known = tenants.find(tenant); known != tenants.end()) return known->second;
    return tenants.emplace(tenant, in.ternd.with("tenant", tenant)).first->second;
  }

  metrics::RequestSeries& of(const std::string& tenant) { return all_of(tenant).requests; }

  TokenTotals tokens(const std::string& tenant) {
    const std::lock_guard lock(mutex);
    const auto known = tenants.find(tenant);
    return known == tenants.end() ? TokenTotals{} : known->second.requests.tokens();
  }

  const metrics::Scopes in;
  metrics::LlamaCppSeries* const llamacpp;  // null unless those names are wanted
  std::mutex mutex;
  std::map<std::string, TenantSeries> tenants;
  metrics::RequestSeries everyone{in.vllm};
  metrics::Counter& tool_parse_failures = in.ternd.counter(
      "tool_parse_failures_total", "Tool calls that could not be read as written.");
};

ModelMetrics::ModelMetrics(std::unique_ptr<Series> series) : series_(std::move(series)) {}

ModelMetrics::~ModelMetrics() = default;

void ModelMetrics::count_prompt(const std::string& tenant, int tokens) {
  series_->of(tenant).count_prompt(tokens);
  series_->everyone.count_prompt(tokens);
}

void ModelMetrics::count_first_token(const std::string& tenant, double seconds_since_arrival) {
  series_->of(tenant).count_first_token(seconds_since_arrival);
  series_->everyone.count_first_token(seconds_since_arrival);
}

void ModelMetrics::count_later_tokens(const std::string& tenant, int tokens,
                                      double seconds_since_previous) {
  series_->of(tenant).count_later_tokens(tokens, seconds_since_previous);
  series_->everyone.count_later_tokens(tokens, seconds_since_previous);
}

void ModelMetrics::count_finish(const std::string& tenant, const FinishedChoice& choice) {
  series_->of(tenant).count_finish(choice);
  series_->everyone.count_finish(choice);
  if (series_->llamacpp != nullptr) series_->llamacpp->count_finish(choice);
}

void ModelMetrics::count_tool_parse_failures(int calls) {
  series_->tool_parse_failures.Increment(calls);
}

void ModelMetrics::count_embedding(const std::string& tenant, int inputs,
                                   double seconds_since_arrival) {
  series_->all_of(tenant).inputs.Increment(inputs);
  series_->of(tenant).count_embedding(seconds_since_arrival);
  series_->everyone.count_embedding(seconds_since_arrival);
}

struct Metrics::Series {
  explicit Series(const MetricAliases& aliases) : also_as(aliases) {
    if (also_as.llamacpp) llamacpp.emplace(metrics::Scopes(registry, "").llamacpp);
  }

  const MetricAliases also_as;
  prometheus::Registry registry;
  std::optional<metrics::LlamaCppSeries> llamacpp;
  const DiskTier* disk = nullptr;

  std::mutex mutex;
  std::map<std::string, std::unique_ptr<ModelMetrics>> models;
  ServerTotals totals;
};

Metrics::Metrics(const MetricAliases& also_as) : series_(std::make_unique<Series>(also_as)) {}

Metrics::~Metrics() = default;

ModelMetrics& Metrics::of(const std::string& model) {
  const std::lock_guard lock(series_->mutex);
  std::unique_ptr<ModelMetrics>& own = series_->models[model];
  if (!own) {
    auto* llamacpp = series_->llamacpp ? &*series_->llamacpp : nullptr;
    own.reset(new ModelMetrics(std::make_unique<ModelMetrics::Series>(
        metrics::Scopes(series_->registry, model), llamacpp)));
  }
  return *own;
}

void Metrics::watch(const DiskTier* disk) { series_->disk = disk; }

void Metrics::add_tenant(const std::string& tenant) {
  const std::lock_guard lock(series_->mutex);
  series_->totals.rejections.try_emplace(tenant);
}

void Metrics::count_rejection(const std::string& tenant, Rejection reason) {
  const std::lock_guard lock(series_->mutex);
  ++series_->totals.rejections[tenant].at(static_cast<size_t>(reason));
}

void Metrics::count_error(int status) {
  const std::lock_guard lock(series_->mutex);
  ++series_->totals.errors[status];
}

void Metrics::count_ledger_failures(int rows) {
  const std::lock_guard lock(series_->mutex);
  series_->totals.ledger_failures += rows;
}

void Metrics::count_reload(bool succeeded) {
  const std::lock_guard lock(series_->mutex);
  ++(succeeded ? series_->totals.good_reloads : series_->totals.bad_reloads);
}

void Metrics::set_ledger_recording(bool is_recording) {
  const std::lock_guard lock(series_->mutex);
  series_->totals.is_recording = is_recording;
}

void Metrics::set_cluster(const ClusterSample& sample) {
  const std::lock_guard lock(series_->mutex);
  series_->totals.cluster = sample;
}

TokenTotals Metrics::tokens(const std::string& tenant) {
  const std::lock_guard lock(series_->mutex);
  TokenTotals sum;
  for (const auto& model : series_->models) {
    const TokenTotals part = model.second->series_->tokens(tenant);
    sum.prompt += part.prompt;
    sum.generated += part.generated;
  }
  return sum;
}

std::string Metrics::scrape(std::span<const ModelSample> models) {
  std::unique_lock lock(series_->mutex);
  const ServerTotals totals = series_->totals;
  lock.unlock();

  prometheus::Registry copies;
  for (ModelSample model : models) {
    if (model.loaded) {
      add_unseen_tenants(totals, model.loaded->engine.tenants);
      ModelMetrics::Series& requests = *of(model.name).series_;
      for (const auto& tenant : totals.rejections) requests.all_of(tenant.first);
    }
    metrics::add_model_series({copies, model.name}, model, series_->also_as);
  }
  const metrics::Scopes server(copies, models.size() == 1 ? models.front().name : "");
  add_server_series(server, totals, series_->also_as);
  if (series_->disk != nullptr) {
    DiskStats disk = series_->disk->stats();
    for (const auto& tenant : totals.rejections) disk.tenant_bytes.try_emplace(tenant.first);
    metrics::add_disk_series(server.ternd, disk);
  }
  if (series_->also_as.llamacpp) metrics::add_llamacpp_series(server.llamacpp, models);
  const prometheus::TextSerializer serializer;
  return serializer.Serialize(copies.Collect()) + serializer.Serialize(series_->registry.Collect());
}

}  // namespace ternd
