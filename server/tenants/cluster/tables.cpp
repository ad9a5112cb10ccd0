#include "server/tenants/cluster/tables.h"

#include <iterator>

namespace ternd {
namespace {

// Entry i takes the tables from version i to i + 1. Append a step, and never edit one.
constexpr const char* kClusterMigrations[] = {
    R"(CREATE TABLE ternd_schema (version integer NOT NULL);
       INSERT INTO ternd_schema VALUES (0);
       CREATE TABLE ternd_requests (
         ledger_row bigint NOT NULL,
         ended_at_ms bigint NOT NULL,
         request_id text COLLATE "C" NOT NULL,
         tenant text COLLATE "C" NOT NULL,
         key_id text COLLATE "C" NOT NULL,
         end_user text COLLATE "C" NOT NULL,
         model text COLLATE "C" NOT NULL,
         path text COLLATE "C" NOT NULL,
         outcome text COLLATE "C" NOT NULL,
         prompt_tokens bigint NOT NULL,
         cached_tokens bigint NOT NULL,
         completion_tokens bigint NOT NULL,
         reasoning_tokens bigint NOT NULL,
         queue_ms bigint NOT NULL,
         prefill_ms bigint NOT NULL,
         decode_ms bigint NOT NULL,
         request_count bigint NOT NULL,
         clock_offset_ms bigint NOT NULL,
         PRIMARY KEY (ended_at_ms, ledger_row, request_id, tenant, prompt_tokens,
                      completion_tokens));
       CREATE TABLE ternd_spending (
         day bigint NOT NULL,
         tenant text COLLATE "C" NOT NULL,
         charged_tokens bigint NOT NULL,
         PRIMARY KEY (day, tenant));
       CREATE TABLE ternd_replicas (
         id text PRIMARY KEY,
         folder text NOT NULL,
         host text NOT NULL,
         seen_at timestamptz NOT NULL,
         is_behind boolean NOT NULL,
         has_stopped boolean NOT NULL,
         tenants json NOT NULL);)",
};
static_assert(std::size(kClusterMigrations) == kClusterVersion);

constexpr int64_t kUpgradeLock = 0x7465726E64;  // "ternd"

// Any other would refuse some names, and one such row would hold up all that follow it.
void check_encoding(Postgres& database) {
  const boost::json::value encoding = database.single("SHOW server_encoding");
  if (encoding == "UTF8" || encoding == "SQL_ASCII") return;
  throw ClusterError(
      fmt::format("its encoding is {}; create it with UTF8", encoding.as_string().c_str()));
}

}  // namespace

int cluster_version(Postgres& database) {
  // Unlike `to_regclass`, this sees a table that was made while we waited for the lock.
  const boost::json::array tables = database.query(
      "SELECT FROM pg_tables WHERE tablename = 'ternd_schema' "
      "AND schemaname = ANY (current_schemas(false))");
  if (tables.empty()) return 0;
  const boost::json::value version = database.single("SELECT max(version) FROM ternd_schema");
  if (!version.is_int64() || version.get_int64() < 1) {
    throw ClusterError("its table ternd_schema has no version, as during a restore");
  }
  if (version.get_int64() > kClusterVersion) {
    throw ClusterError(fmt::format(
        "its tables are of version {}, and this ternd knows only up to {}; use a newer ternd",
        version.get_int64(), kClusterVersion));
  }
  return static_cast<int>(version.get_int64());
}

void upgrade_cluster(Postgres& database) {
  check_encoding(database);
  if (cluster_version(database) == kClusterVersion) return;
  database.execute(fmt::format("BEGIN; SELECT FROM pg_advisory_xact_lock({})", kUpgradeLock));
  for (int version = cluster_version(database); version < kClusterVersion; ++version) {
    database.execute(kClusterMigrations[version]);
    database.query("UPDATE ternd_schema SET version = $1", {version + 1});
  }
  database.execute("COMMIT");
}

}  // namespace ternd
