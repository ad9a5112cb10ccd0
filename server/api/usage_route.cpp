#include "server/api/usage_route.h"

#include <spdlog/spdlog.h>

#include "server/api/query.h"
#include "server/base/api_error.h"
#include "server/tenants/usage/report_forms.h"

namespace ternd::api {
namespace {

UsageQuery parse_usage_query(std::string_view text, bool has_cluster) {
  UsageQuery query;
  for (const auto& [name, value] : query_parameters(text)) {
    try {
      query.set(name, value);
      query.scope_given(has_cluster);
    } catch (const Error& error) {
      throw ApiError(400, "invalid_value", fmt::format("'{}': {}.", name, error.what()), name);
    }
  }
  return query;
}

// The cause names hosts and roles, so it is for the log alone.
UsageReport read_whole_cluster(const Call& call, const UsageQuery& query) try {
  Service& service = call.service;
  return service.accounts.cluster->read_usage(
      query, call.caller.tenant->admin ? HostNames::kShown : HostNames::kHidden,
      [&] { return service.phase == Service::Phase::kAborting; });
} catch (const Error& error) {
  spdlog::warn("cannot read the cluster's usage: {}", error.what());
  throw ApiError(503, "cluster_unavailable",
                 "The cluster's database cannot be read; the log has the cause. With "
                 "scope=replica, this replica reports its own part.");
}

}  // namespace

http::Response get_usage(const Call& call) {
  const Caller& caller = call.caller;
  const bool has_cluster = call.service.accounts.cluster != nullptr;
  UsageQuery query = parse_usage_query(call.head.query, has_cluster);
  if (!caller.tenant->admin) {
    if (query.tenant && *query.tenant != caller.tenant->name) {
      throw ApiError(403, "admin_only", "Another tenant's usage needs an admin's key.", "tenant");
    }
    query.tenant = caller.tenant->name;
  }
  const std::optional<UsageScope> scope = query.scope_given(has_cluster);
  if (scope == UsageScope::kCluster)
    return {.body = usage_as_json(read_whole_cluster(call, query))};
  const Ledger* ledger = call.service.accounts.ledger.get();
  if (ledger == nullptr) {
    throw ApiError(404, "no_ledger", "This server records no usage; its log has the reason.");
  }
  try {
    UsageReport report = read_usage(ledger->path(), query);
    report.scope = scope;
    return {.body = usage_as_json(report)};
  } catch (const Error& error) {
    spdlog::error("cannot read the usage ledger: {}", error.what());
    throw ApiError(503, "ledger_unreadable", "The ledger cannot be read; the log has the cause.");
  }
}

}  // namespace ternd::api
