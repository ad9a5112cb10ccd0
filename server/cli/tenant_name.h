#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "server/config/config.h"

namespace ternd {

// Throws an Error unless the settings have a tenant of that name, or it is among those `recorded`
// in `place`. A tenant that was removed still has its records, and a new one has none yet.
void check_tenant_name(const std::string& name, std::vector<std::string> recorded,
                       const Config& config, std::string_view place);

}  // namespace ternd
