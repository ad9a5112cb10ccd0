#include "server/tenants/cluster/roster.h"

#include "server/base/files.h"
#include "server/base/process.h"
#include "server/http/random_id.h"
#include "server/tenants/cluster/tables.h"

namespace ternd {
namespace {

// A row outlasts its process by a minute, so that its successor learns the minute's balances. The
// last of each state folder stays for a week, to tell whether it left rows unshipped.
constexpr std::string_view kIsRecent = "seen_at > now() - interval '1 minute'";
constexpr std::string_view kIsRemembered = "seen_at > now() - interval '7 days'";

std::filesystem::path folder_id_path(const std::filesystem::path& state_dir) {
  return state_dir / "replica-id";
}

// The layout is part of the tables' version.
boost::json::array activity_as_json(const Activity& of) {
  return {of.open_requests,  of.unrecorded_tokens, of.requests.total, of.requests.recent,
          of.requests.limit, of.tokens.total,      of.tokens.recent,  of.tokens.limit};
}

Activity activity_from_json(const boost::json::value& values) {
  const auto minute_at = [&](size_t first) {
    return MinuteUse{values.at(first).as_int64(), values.at(first + 1).to_number<double>(),
                     values.at(first + 2).as_int64()};
  };
  return {.requests = minute_at(2),
          .tokens = minute_at(5),
          .open_requests = values.at(0).as_int64(),
          .unrecorded_tokens = values.at(1).as_int64()};
}

}  // namespace

ReplicaName ReplicaName::of(const std::filesystem::path& state_dir) {
  const std::string id = http::random_id("");
  try {
    write_secret_once(folder_id_path(state_dir), id);
    return {id, read_text_file(folder_id_path(state_dir)), host_name()};
  } catch (const Error&) {
    return {id, id, host_name()};  // a full disk must not keep a replica out
  }
}

void publish_replica(Postgres& database, const ReplicaName& name, const ReplicaState& state) {
  boost::json::object tenants;
  for (const auto& [tenant, activity] : state.tenants) {
    if (activity.requests.total == 0 && activity.unrecorded_tokens == 0) continue;
    tenants[plain_text(tenant)] = activity_as_json(activity);
  }
  database.query(
      R"(INSERT INTO ternd_replicas
         SELECT $1, $2, $3, now(), $4, $5, $6 FROM ternd_schema WHERE version = $7
         ON CONFLICT (id) DO UPDATE SET seen_at = now(), is_behind = $4, has_stopped = $5,
           tenants = $6)",
      {name.id, name.folder, name.host, state.is_behind, state.has_stopped, tenants,
       kClusterVersion});
}

// One statement, so that tokens are not seen both as shipped and as unrecorded.
ClusterView read_cluster(Postgres& database) {
  const boost::json::array rows = database.query(fmt::format(
      R"(SELECT extract(epoch FROM now()) AS now,
           (SELECT coalesce(json_object_agg(tenant, charged_tokens), json_build_object())
            FROM ternd_spending
            WHERE day = floor(extract(epoch FROM now()) / 86400)::bigint) AS spent,
           (SELECT coalesce(json_agg(replica), json_build_array())
            FROM (SELECT id, extract(epoch FROM seen_at) AS seen_at, has_stopped, tenants
                  FROM ternd_replicas WHERE {}) AS replica) AS replicas)",
      kIsRecent));
  const boost::json::value& row = rows.at(0);
  ClusterView view{.now = row.at("now").to_number<double>()};
  for (const auto& tenant : row.at("spent").as_object()) {
    view.spent_today[std::string(tenant.key())] = tenant.value().as_int64();
  }
  for (const boost::json::value& replica : row.at("replicas").as_array()) {
    ReplicaReport& report = view.replicas[std::string(replica.at("id").as_string())];
    report.seen_at = replica.at("seen_at").to_number<double>();
    report.has_stopped = replica.at("has_stopped").as_bool();
    for (const auto& tenant : replica.at("tenants").as_object()) {
      report.tenants[std::string(tenant.key())] = activity_from_json(tenant.value());
    }
  }
  return view;
}

void prune_replicas(Postgres& database) {
  database.query(fmt::format(R"(DELETE FROM ternd_replicas WHERE id IN (
                                  SELECT id FROM ternd_replicas AS old
                                  WHERE NOT {} AND (NOT {} OR EXISTS (
                                    SELECT FROM ternd_replicas
                                    WHERE folder = old.folder AND seen_at > old.seen_at))
                                  FOR UPDATE SKIP LOCKED))",
                             kIsRecent, kIsRemembered));
}

void settle_folder(Postgres& database, const std::filesystem::path& state_dir) {
  if (is_absent(folder_id_path(state_dir))) return;
  database.query(
      "UPDATE ternd_replicas SET has_stopped = true, is_behind = false WHERE folder = $1",
      {boost::json::string(read_text_file(folder_id_path(state_dir)))});
}

std::vector<std::string> late_replicas(Postgres& database, int64_t before_ms) {
  const boost::json::array rows = database.query(
      fmt::format(
          R"(SELECT host FROM (SELECT DISTINCT ON (folder) * FROM ternd_replicas WHERE {}
                               ORDER BY folder, seen_at DESC) AS latest
             WHERE is_behind OR NOT has_stopped AND extract(epoch FROM now() - seen_at) > $1
                                AND extract(epoch FROM seen_at) * 1000 < $2
             ORDER BY host)",
          kIsRemembered),
      {kReplicaSilenceSeconds, before_ms});
  std::vector<std::string> hosts;
  for (const boost::json::value& row : rows) hosts.emplace_back(row.at("host").as_string());
  return hosts;
}

}  // namespace ternd
