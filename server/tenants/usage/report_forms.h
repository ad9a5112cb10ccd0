#pragma once

#include <string>

#include "server/tenants/usage/report.h"

namespace ternd {

std::string usage_as_table(const UsageReport& report);
std::string usage_as_json(const UsageReport& report);

// A name that a spreadsheet would take for a formula, a number or a date gets a leading apostrophe.
std::string usage_as_csv(const UsageReport& report);

}  // namespace ternd
