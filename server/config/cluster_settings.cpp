#include "server/config/config.h"
#include "server/config/setting_rows.h"

namespace ternd {
namespace {

void set_cluster_database(Config& config, Text text) {
  check_database_url(text);
  config.cluster.database = text;
}

constexpr Setting kClusterSettings[] = {
    {Section::kState, "cluster.database", "--cluster-database", "URL",
     "The PostgreSQL database in which replicas share usage and limits", set_cluster_database},
    {Section::kState, "cluster.password_file", "--cluster-password-file", "FILE",
     "A file with that database's password (default: PGPASSWORD or ~/.pgpass)",
     [](Config& c, Text v) { c.cluster.password_file = parse_name(v); }, ValueKind::kPath},
};

}  // namespace

std::span<const Setting> cluster_settings() { return kClusterSettings; }

}  // namespace ternd
