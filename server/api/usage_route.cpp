#include "server/api/usage_route.h"

#include <spdlog/spdlog.h>

#include "server/api/query.h"
#include "server/base/api_error.h"
#include "server/tenants/usage/report_forms.h"

namespace ternd::api {
namespace {

UsageQuery parse_usage_query(std::string_view text) {
  UsageQuery query;
  for (const auto& [name, value] : query_parameters(text)) {
    try {
      query.set(name, value);
    } catch (const Error& error) {
      throw ApiError(400, "invalid_value", fmt::format("'{}': {}.", name, error.what()), name);
    }
  }
  return query;
}

}  // namespace

http::Response get_usage(const Call& call) {
  const Caller& caller = call.caller;
  UsageQuery query = parse_usage_query(call.head.query);
  if (!caller.tenant->admin) {
    if (query.tenant && *query.tenant != caller.tenant->name) {
      throw ApiError(403, "admin_only", "Another tenant's usage needs an admin's key.", "tenant");
    }
    query.tenant = caller.tenant->name;
  }
  const Ledger* ledger = call.service.accounts.ledger.get();
  if (ledger == nullptr) {
    throw ApiError(404, "no_ledger", "This server records no usage; its log has the reason.");
  }
  try {
    return {.body = usage_as_json(read_usage(ledger->path(), query))};
  } catch (const Error& error) {
    spdlog::error("cannot read the usage ledger: {}", error.what());
    throw ApiError(503, "ledger_unreadable", "The ledger cannot be read; the log has the cause.");
  }
}

}  // namespace ternd::api
