#include "server/api/usage_route.h"

#include <spdlog/spdlog.h>

#include <boost/url/pct_string_view.hpp>

#include "engine/base/values.h"
#include "server/base/api_error.h"
#include "server/tenants/usage/report_forms.h"

namespace ternd::api {
namespace {

// Boost's parser of whole queries would refuse what curl sends unescaped, such as a name in UTF-8.
std::string unescape_query_part(std::string_view part) {
  std::string escaped;
  for (size_t i = 0; i < part.size(); ++i) {
    escaped += part[i];
    // A % that starts no escape stands for itself, as it does in a browser.
    if (part[i] == '%' && !boost::urls::make_pct_string_view(part.substr(i, 3))) escaped += "25";
  }
  boost::urls::encoding_opts form;
  form.space_as_plus = true;
  return boost::urls::pct_string_view(escaped).decode(form);
}

UsageQuery parse_usage_query(std::string_view text) {
  UsageQuery query;
  for (const std::string_view pair : split_list(text, '&')) {
    const size_t equals = pair.find('=');
    const std::string name = unescape_query_part(pair.substr(0, equals));
    try {
      query.set(name, equals < pair.size() ? unescape_query_part(pair.substr(equals + 1)) : "");
    } catch (const Error& error) {
      throw ApiError(400, "invalid_value", fmt::format("'{}': {}.", name, error.what()), name);
    }
  }
  return query;
}

}  // namespace

http::Response get_usage(const http::RequestHead& head, const Caller& caller, Service& service) {
  UsageQuery query = parse_usage_query(head.query);
  if (!caller.tenant->admin) {
    if (query.tenant && *query.tenant != caller.tenant->name) {
      throw ApiError(403, "admin_only", "Another tenant's usage needs an admin's key.", "tenant");
    }
    query.tenant = caller.tenant->name;
  }
  const Ledger* ledger = service.accounts.ledger.get();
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
