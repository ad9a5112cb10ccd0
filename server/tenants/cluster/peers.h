#pragma once

#include <map>
#include <span>
#include <string>

#include "server/tenants/limiter.h"

namespace ternd {

// After this long, a replica's open requests and their tokens no longer count.
inline constexpr int kReplicaSilenceSeconds = 5;

// Times here are the database's, in seconds since 1970, so that no replica's own clock matters.
struct ReplicaReport {
  double seen_at = 0;
  bool has_stopped = false;
  ActivityByTenant tenants;
};

struct ClusterView {
  bool is_alive(const ReplicaReport& replica) const;

  double now = 0;
  TokensByTenant spent_today;                     // in the rows that have been shipped
  std::map<std::string, ReplicaReport> replicas;  // by id
};

// Tells a limiter what the other replicas have spent.
class Peers {
 public:
  Peers(Limiter& limiter, std::string own_id) : limiter_(limiter), own_id_(std::move(own_id)) {}

  // `own` is what the limiter had when this replica's report in `view` was made.
  void absorb(ClusterView view, const ActivityByTenant& own, std::span<const Tenant> tenants);

 private:
  void absorb_minute(const Tenant& tenant, const std::string& id, const ClusterView& view);

  Limiter& limiter_;
  std::string own_id_;
  std::map<std::string, ReplicaReport> earlier_;
};

}  // namespace ternd
