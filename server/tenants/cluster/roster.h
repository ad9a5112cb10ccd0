#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "server/tenants/cluster/peers.h"
#include "server/tenants/cluster/postgres.h"

// The table ternd_replicas, in which each process keeps one row up to date.
namespace ternd {

struct ReplicaName {
  // Takes a new `id`. The folder's is made at its first use.
  static ReplicaName of(const std::filesystem::path& state_dir);

  std::string id;      // of the process
  std::string folder;  // a later process on the same state folder ships what this one leaves
  std::string host;
};

struct ReplicaState {
  ActivityByTenant tenants;
  bool is_behind = false;
  bool has_stopped = false;
};

void publish_replica(Postgres& database, const ReplicaName& name, const ReplicaState& state);

ClusterView read_cluster(Postgres& database);

// Deletes the rows that no replica and no report would read.
void prune_replicas(Postgres& database);

// Notes that all of a state folder's rows have been shipped.
void settle_folder(Postgres& database, const std::filesystem::path& state_dir);

// The hosts of replicas that may have rows, from before a time, which the database lacks.
std::vector<std::string> late_replicas(Postgres& database, int64_t before_ms);

}  // namespace ternd
