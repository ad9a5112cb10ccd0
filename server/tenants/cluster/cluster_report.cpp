#include "server/tenants/cluster/cluster_report.h"

#include <fmt/format.h>

#include "engine/base/values.h"
#include "server/tenants/cluster/roster.h"
#include "server/tenants/cluster/tables.h"

namespace ternd {

UsageReport read_cluster_usage(Postgres& database, const UsageQuery& query, HostNames hosts) {
  if (cluster_version(database) == 0) throw ClusterError("no replica has used it yet");
  // This comes first, since a replica that has caught up since then has shipped more, not less.
  const std::vector<std::string> late = late_replicas(database, query.end_ms());
  UsageReport report = total_usage(
      {.table = "ternd_requests",
       .user = "end_user",
       .day = "to_char(to_timestamp(ended_at_ms / 1000) AT TIME ZONE 'UTC', 'YYYY-MM-DD')",
       .query =
           [&](const std::string& statement, const boost::json::array& values) {
             return database.query(statement, values);
           }},
      query);
  report.scope = UsageScope::kCluster;
  if (late.empty()) return report;
  const std::string names = printable(fmt::format(" ({})", fmt::join(late, ", ")));
  report.warning = fmt::format(
      "Some requests may be missing: {} replica{} silent or still shipping rows{}.", late.size(),
      late.size() == 1 ? " is" : "s are", hosts == HostNames::kShown ? names : "");
  return report;
}

}  // namespace ternd
