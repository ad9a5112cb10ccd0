#include "server/api/routes.h"

namespace ternd::api {

http::Response get_health(const Call& call) {
  Service& service = call.service;
  service.check_open();
  if (service.engine_is_stuck()) {
    throw ApiError(503, "engine_stuck", "The engine has stopped making progress.");
  }
  return json_response({{"status", "ok"}});
}

http::Response get_metrics(const Call& call) {
  Service& service = call.service;
  const Accounts& accounts = service.accounts;
  for (const std::string& tenant : accounts.directory.names()) service.metrics.add_tenant(tenant);
  if (accounts.ledger) service.metrics.count_ledger_failures(accounts.ledger->take_failures());
  service.metrics.set_ledger_recording(accounts.is_recording());
  return {.content_type = "text/plain; version=0.0.4; charset=utf-8",
          .body = service.metrics.scrape(service.model.engine.stats())};
}

}  // namespace ternd::api
