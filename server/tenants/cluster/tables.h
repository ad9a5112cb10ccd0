#pragma once

#include "server/tenants/cluster/postgres.h"

// Each of these throws a ClusterError, as for tables that a later ternd has made.
namespace ternd {

inline constexpr int kClusterVersion = 1;

// Gives 0 for a database that has none of the tables.
int cluster_version(Postgres& database);

// Creates the tables, or brings them up to date. Several replicas may do so at once.
void upgrade_cluster(Postgres& database);

}  // namespace ternd
