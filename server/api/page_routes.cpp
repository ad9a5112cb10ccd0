#include "server/api/page_routes.h"

#include <fmt/core.h>

#include <algorithm>
#include <boost/json/value.hpp>

#include "engine/base/json.h"
#include "kernels/types.h"
#include "server/base/api_error.h"
#include "server/web/files.h"

namespace ternd::api {
namespace {

// With trusted types required and no policy allowed, a script cannot turn a string into markup.
constexpr const char* kContentSecurityPolicy =
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src "
    "'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'";

// The model that a chat with no name would get, or else the caller's first.
std::string usual_model(const Call& call) {
  const std::vector<ModelInfo> models = call.service.models.list(call.caller.tenant->models);
  const auto rank = [](const ModelInfo& model) {
    return std::pair(!model.facts || model.facts->kind == ModelKind::kChat, model.offer.is_default);
  };
  return models.empty() ? std::string() : std::ranges::max_element(models, {}, rank)->name;
}

boost::json::object tenant_status(const std::string& name, std::span<const EngineStats> engines,
                                  Metrics& metrics) {
  TenantStats load;
  for (const EngineStats& engine : engines) {
    const auto found = std::ranges::find(engine.tenants, name, &TenantStats::name);
    if (found == engine.tenants.end()) continue;
    load.running += found->running;
    load.waiting += found->waiting;
    load.pages += found->pages;
  }
  const TokenTotals tokens = metrics.tokens(name);
  return {{"tenant", name},
          {"running", load.running},
          {"waiting", load.waiting},
          {"cache_tokens", int64_t{load.pages} * kPageTokens},
          {"prompt_tokens", tokens.prompt},
          {"completion_tokens", tokens.generated}};
}

}  // namespace

http::Response get_page_file(std::string_view name) {
  if (name.empty()) name = "index.html";
  const std::span<const web::File> files = web::files();
  const auto file = std::ranges::find(files, name, &web::File::name);
  if (file == files.end()) {
    throw ApiError(404, "not_found", fmt::format("There is no file /web/{}.", name));
  }
  return {.content_type = std::string(file->content_type),
          .headers = {{"Content-Security-Policy", kContentSecurityPolicy},
                      {"X-Content-Type-Options", "nosniff"},
                      {"Referrer-Policy", "no-referrer"},
                      {"Cache-Control", "no-cache"}},
          .body = std::string(file->content)};
}

http::Response get_status(const Call& call) {
  Service& service = call.service;
  const Tenant& tenant = *call.caller.tenant;
  std::vector<EngineStats> engines;
  int slots = 0;
  int64_t pages = 0;
  service.models.for_each_loaded([&](const ServedModel& model) {
    engines.push_back(model.engine.stats());
    if (!is_allowed(model.name, tenant.models)) return;
    pages += engines.back().pages;
    if (model.kind == ModelKind::kChat) slots += model.slots;
  });
  const std::vector<std::string> visible =
      tenant.admin ? service.accounts.directory.names() : std::vector{tenant.name};
  boost::json::array data;
  for (const std::string& name : visible) {
    data.emplace_back(tenant_status(name, engines, service.metrics));
  }
  const boost::json::object status{{"model", usual_model(call)},
                                   {"slots", slots},
                                   {"cache_capacity_tokens", pages * kPageTokens},
                                   {"tenant", tenant.name},
                                   {"admin", tenant.admin},
                                   {"data", std::move(data)}};
  return {.headers = {{"Cache-Control", "no-store"}}, .body = json_text(status)};
}

}  // namespace ternd::api
