#include "server/tenants/cluster/peers.h"

#include <cmath>

namespace ternd {
namespace {

// What was spent over a longer time has partly been refilled, so it is not charged all at once.
constexpr double kLongestGapSeconds = 10;

template <typename Value>
Value value_or_none(const std::map<std::string, Value>& values, const std::string& tenant) {
  const auto found = values.find(tenant);
  return found == values.end() ? Value{} : found->second;
}

}  // namespace

bool ClusterView::is_alive(const ReplicaReport& replica) const {
  return !replica.has_stopped && std::abs(now - replica.seen_at) <= kReplicaSilenceSeconds;
}

void Peers::absorb(ClusterView view, const ActivityByTenant& own, std::span<const Tenant> tenants) {
  const double day_left = kSecondsPerDay - std::fmod(view.now, kSecondsPerDay);
  for (const Tenant& tenant : tenants) {
    Elsewhere others{.tokens_today = value_or_none(view.spent_today, tenant.name) -
                                     value_or_none(own, tenant.name).tokens_today,
                     .seconds_to_midnight = day_left};
    for (const auto& [id, replica] : view.replicas) {
      if (id != own_id_) absorb_minute(tenant, id, view);
      if (!view.is_alive(replica)) continue;
      const Activity activity = value_or_none(replica.tenants, tenant.name);
      others.tokens_today += activity.unrecorded_tokens;
      if (id != own_id_) others.open_requests += activity.open_requests;
    }
    limiter_.set_elsewhere(tenant, others);
  }
  earlier_ = std::move(view.replicas);
}

void Peers::absorb_minute(const Tenant& tenant, const std::string& id, const ClusterView& view) {
  const ReplicaReport& report = view.replicas.at(id);
  const Activity activity = value_or_none(report.tenants, tenant.name);
  const auto earlier = earlier_.find(id);
  const double gap = earlier == earlier_.end() ? -1 : report.seen_at - earlier->second.seen_at;
  if (gap < 0 || gap > kLongestGapSeconds) {
    return limiter_.match_balances(tenant, activity, std::abs(view.now - report.seen_at));
  }
  const Activity before = value_or_none(earlier->second.tenants, tenant.name);
  limiter_.charge_balances(tenant, activity.requests.total - before.requests.total,
                           activity.tokens.total - before.tokens.total);
}

}  // namespace ternd
