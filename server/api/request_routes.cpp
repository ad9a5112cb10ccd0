#include "server/api/request_routes.h"

#include <algorithm>
#include <array>

namespace ternd::api {
namespace {

constexpr std::array<std::string_view, 5> kActivityNames{"loading", "queued", "paused", "prefill",
                                                         "decode"};

// Gives an empty name for all tenants.
std::string_view tenant_in_view(const Call& call) {
  const Tenant& caller = *call.caller.tenant;
  const std::string_view named = call.body["tenant"].string_or("");
  if (caller.admin) return named;
  if (named.empty() || named == caller.name) return caller.name;
  throw ApiError(403, "admin_only", "Another tenant's requests need an admin's key.", "tenant");
}

// A request is as far on as its furthest sequence.
boost::json::object request_json(const RequestStatus& status) {
  Activity activity = Activity::kLoading;
  int64_t generated = 0;
  for (const SequenceStatus& sequence : status.sequences) {
    activity = std::max(activity, sequence.activity);
    generated += sequence.generated_tokens;
  }
  const auto age =
      std::chrono::round<std::chrono::milliseconds>(http::Clock::now() - status.received);
  return {{"id", status.id},
          {"object", "request"},
          {"tenant", status.tenant},
          {"user", status.user},
          {"model", status.model},
          {"path", status.path},
          {"state", kActivityNames.at(static_cast<size_t>(activity))},
          {"age_seconds", std::chrono::duration<double>(age).count()},
          {"prompt_tokens", status.prompt_tokens},
          {"completion_tokens", generated}};
}

}  // namespace

http::Response get_requests(const Call& call) {
  boost::json::array data;
  for (const RequestStatus& status : call.service.requests.statuses(tenant_in_view(call))) {
    data.emplace_back(request_json(status));
  }
  http::Response response = json_response({{"object", "list"}, {"data", std::move(data)}});
  response.headers.emplace_back("Cache-Control", "no-store");
  return response;
}

http::Response delete_request(const Call& call) {
  if (!call.service.requests.cancel(call.rest, tenant_in_view(call))) {
    throw ApiError(404, "not_found", "No unfinished request has this id.");
  }
  return json_response({{"id", call.rest}, {"object", "request"}, {"cancelled", true}});
}

}  // namespace ternd::api
