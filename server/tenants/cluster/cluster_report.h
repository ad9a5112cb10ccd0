#pragma once

#include "server/tenants/cluster/postgres.h"
#include "server/tenants/usage/report.h"

namespace ternd {

enum class HostNames { kHidden, kShown };

// Totals from all replicas, with a warning if some may be missing. Throws a ClusterError.
UsageReport read_cluster_usage(Postgres& database, const UsageQuery& query, HostNames hosts);

}  // namespace ternd
