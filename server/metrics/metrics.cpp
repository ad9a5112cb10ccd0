#include "server/metrics/metrics.h"

#include <prometheus/text_serializer.h>

#include <array>
#include <map>
#include <mutex>
#include <optional>
#include <set>

#include "server/base/logging.h"
#include "server/base/version.h"
#include "server/metrics/engine_series.h"
#include "server/metrics/llamacpp_series.h"
#include "server/metrics/request_series.h"

namespace ternd {
namespace {

// In the order of Rejection.
constexpr std::array kRejectionReasons{"requests_per_minute", "tokens_per_minute", "tokens_per_day",
                                       "concurrent_requests", "queue_full"};

metrics::Counter& rejections(const metrics::Scope& in) {
  return in.counter("admission_rejections_total", "Requests refused by a limit or a full queue.");
}

metrics::Counter& reloads(const metrics::Scope& in, const char* result) {
  return in.with("result", result).counter("config_reloads_total", "Reloads of the configuration.");
}

}  // namespace

struct Metrics::Series {
  Series(const std::string& model, const MetricsOptions& chosen)
      : model_name(model), options(chosen) {
    in.ternd.with("version", version_number())
        .with("commit", version_commit())
        .with("device", options.device)
        .with("key_type", options.key_type)
        .with("value_type", options.value_type)
        .gauge("build_info", "The version, the device and the cache's types, as labels.")
        .Set(1);
    if (options.also_as.vllm) vllm_rejections = &rejections(in.vllm);
    if (options.also_as.llamacpp) llamacpp.emplace(in.llamacpp);
  }

  // A scrape keeps the registry locked while it collects, so the series that the network thread
  // adds to are looked up once, here.
  struct TenantSeries {
    explicit TenantSeries(const metrics::Scope& own) : requests(own) {
      for (const char* reason : kRejectionReasons) {
        rejected.push_back(&rejections(own.with("reason", reason)));
      }
    }

    metrics::RequestSeries requests;
    std::vector<metrics::Counter*> rejected;  // by Rejection
  };

  TenantSeries& all_of(const std::string& tenant) {
    const std::lock_guard lock(tenants_mutex);
    if (const auto known = tenants.find(tenant); known != tenants.end()) return known->second;
    return tenants.emplace(tenant, in.ternd.with("tenant", tenant)).first->second;
  }

  metrics::RequestSeries& of(const std::string& tenant) { return all_of(tenant).requests; }

  // The engine knows only the tenants that have used it.
  void add_unseen_tenants(std::vector<TenantStats>& seen) {
    std::set<std::string> names;
    for (const TenantStats& tenant : seen) names.insert(tenant.name);
    const std::lock_guard lock(tenants_mutex);
    for (const auto& tenant : tenants) {
      if (!names.contains(tenant.first)) seen.push_back({.name = tenant.first});
    }
  }

  const std::string model_name;
  const MetricsOptions options;
  prometheus::Registry registry;
  const metrics::Scopes in{registry, model_name};

  std::mutex tenants_mutex;
  std::map<std::string, TenantSeries> tenants;
  metrics::RequestSeries everyone{in.vllm};
  std::optional<metrics::LlamaCppSeries> llamacpp;
  metrics::Counter* vllm_rejections = nullptr;

  prometheus::Family<metrics::Counter>& errors = prometheus::BuildCounter()
                                                     .Name("ternd_request_errors_total")
                                                     .Help("Error responses.")
                                                     .Register(registry);
  metrics::Gauge& ledger_recording =
      in.ternd.gauge("ledger_recording", "Whether usage is being recorded.");
  metrics::Counter& tool_parse_failures = in.ternd.counter(
      "tool_parse_failures_total", "Tool calls that could not be read as written.");
  metrics::Counter& ledger_failures =
      in.ternd.counter("ledger_write_failures_total",
                       "Rows that the usage ledger could not store at the first try.");
  metrics::Counter& good_reloads = reloads(in.ternd, "success");
  metrics::Counter& bad_reloads = reloads(in.ternd, "failure");
};

Metrics::Metrics(const std::string& model_name, const MetricsOptions& options)
    : series_(std::make_unique<Series>(model_name, options)) {}

Metrics::~Metrics() = default;

void Metrics::add_tenant(const std::string& tenant) { series_->of(tenant); }

void Metrics::count_prompt(const std::string& tenant, int tokens) {
  series_->of(tenant).count_prompt(tokens);
  series_->everyone.count_prompt(tokens);
}

void Metrics::count_first_token(const std::string& tenant, double seconds_since_arrival) {
  series_->of(tenant).count_first_token(seconds_since_arrival);
  series_->everyone.count_first_token(seconds_since_arrival);
}

void Metrics::count_later_tokens(const std::string& tenant, int tokens,
                                 double seconds_since_previous) {
  series_->of(tenant).count_later_tokens(tokens, seconds_since_previous);
  series_->everyone.count_later_tokens(tokens, seconds_since_previous);
}

void Metrics::count_finish(const std::string& tenant, const FinishedChoice& choice) {
  series_->of(tenant).count_finish(choice);
  series_->everyone.count_finish(choice);
  if (series_->llamacpp) series_->llamacpp->count_finish(choice);
}

void Metrics::count_rejection(const std::string& tenant, Rejection reason) {
  series_->all_of(tenant).rejected.at(static_cast<size_t>(reason))->Increment();
  if (series_->vllm_rejections != nullptr) series_->vllm_rejections->Increment();
}

void Metrics::count_error(int status) {
  series_->errors.Add({{"model_name", series_->model_name}, {"status", std::to_string(status)}})
      .Increment();
}

void Metrics::count_tool_parse_failures(int calls) {
  series_->tool_parse_failures.Increment(calls);
}

void Metrics::count_ledger_failures(int rows) { series_->ledger_failures.Increment(rows); }

void Metrics::count_reload(bool succeeded) {
  (succeeded ? series_->good_reloads : series_->bad_reloads).Increment();
}

void Metrics::set_ledger_recording(bool is_recording) {
  series_->ledger_recording.Set(is_recording ? 1 : 0);
}

void Metrics::set_same_bits(bool is_kept) {
  series_->in.ternd
      .gauge("same_bits", "Whether a reply is independent of its batch on this device.")
      .Set(is_kept ? 1 : 0);
}

TokenTotals Metrics::tokens(const std::string& tenant) { return series_->of(tenant).tokens(); }

std::string Metrics::scrape(EngineStats engine) {
  series_->add_unseen_tenants(engine.tenants);
  prometheus::Registry copies;
  const metrics::Scopes in(copies, series_->model_name);
  metrics::add_engine_series(in, engine, series_->options);
  in.ternd.counter("log_lines_dropped_total", "Lines lost since standard error was not read.")
      .Increment(static_cast<double>(dropped_log_lines()));
  const prometheus::TextSerializer serializer;
  return serializer.Serialize(copies.Collect()) + serializer.Serialize(series_->registry.Collect());
}

}  // namespace ternd
