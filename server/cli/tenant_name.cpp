#include "server/cli/tenant_name.h"

#include <algorithm>

#include "engine/base/error.h"
#include "engine/base/values.h"

namespace ternd {

void check_tenant_name(const std::string& name, std::vector<std::string> recorded,
                       const Config& config, std::string_view place) {
  for (const Tenant& tenant : config.tenants) recorded.push_back(tenant.name);
  if (config.tenants.empty()) recorded.emplace_back(kDefaultTenant);
  if (std::ranges::count(recorded, name) > 0) return;
  const auto nearest = nearest_name(name, recorded);
  fail("neither the settings nor {} have a tenant named '{}'{}", place, printable(name),
       nearest ? fmt::format("; did you mean '{}'?", *nearest) : "");
}

}  // namespace ternd
