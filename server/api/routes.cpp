#include "server/api/routes.h"

namespace ternd::api {

http::Response get_health(const Call& call) {
  Service& service = call.service;
  service.check_open();
  if (service.engine_is_stuck()) {
    throw ApiError(503, "engine_stuck", "The engine has stopped making progress.");
  }
  const RegistryHealth health = service.models.health();
  if (!health.has_started) throw ApiError(503, "model_loading", "A model is loading.");
  if (!health.is_ready) {
    throw ApiError(503, "model_load_failed",
                   "A model could not be loaded; the server's log has the cause.");
  }
  return json_response({{"status", "ok"}});
}

http::Response get_metrics(const Call& call) {
  Service& service = call.service;
  const Accounts& accounts = service.accounts;
  for (const std::string& tenant : accounts.directory.names()) service.metrics.add_tenant(tenant);
  if (accounts.ledger) service.metrics.count_ledger_failures(accounts.ledger->take_failures());
  service.metrics.set_ledger_recording(accounts.is_recording());
  if (accounts.cluster) {
    const ClusterLink::Status now = accounts.cluster->status();
    service.metrics.set_cluster({now.is_connected, now.replicas, now.unshipped_rows, now.outages});
  }
  return {.content_type = "text/plain; version=0.0.4; charset=utf-8",
          .body = service.metrics.scrape(service.models.samples())};
}

}  // namespace ternd::api
