#include "server/tenants/cluster/link.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "server/tenants/cluster/tables.h"

namespace ternd {
namespace {

// Spending reaches another replica after one round here and one there.
constexpr std::chrono::milliseconds kSyncInterval(250);
constexpr std::chrono::milliseconds kRetryInterval(1000);
constexpr std::chrono::seconds kSyncPatience(3);
constexpr std::chrono::seconds kReportPatience(60);
constexpr std::chrono::milliseconds kLongestLastRound(1000);

}  // namespace

ClusterLink::ClusterLink(ClusterOptions options, const Directory& directory, Limiter& limiter,
                         Ledger& ledger)
    : options_(std::move(options)),
      directory_(directory),
      limiter_(limiter),
      ledger_(ledger),
      name_(ReplicaName::of(ledger.path().parent_path())),
      outbox_(ledger),
      peers_(limiter, name_.id),
      thread_([this] { run(); }) {}

ClusterLink::~ClusterLink() {
  ledger_.close();
  {
    const std::lock_guard lock(mutex_);
    stop_by_ = Clock::now() + (failure_ ? kSyncInterval : kLongestLastRound);
  }
  news_.notify_all();
  thread_.join();
  if (status_.unshipped_rows == 0) return;
  spdlog::warn("cluster: {} rows wait in the ledger for the next start, or for `{}`",
               status_.unshipped_rows, "ternd usage --ship");
}

ClusterLink::Status ClusterLink::status() const {
  const std::lock_guard lock(mutex_);
  return status_;
}

UsageReport ClusterLink::read_usage(const UsageQuery& query, HostNames hosts,
                                    const std::function<bool()>& gives_up) {
  {
    std::unique_lock lock(mutex_);
    const int64_t next_round = rounds_begun_ + 1;
    const auto is_settled = [&] { return failure_ || rounds_ended_ >= next_round; };
    if (!news_.wait_for(lock, kSyncPatience, is_settled)) throw ClusterError("it has not answered");
    if (failure_) throw ClusterError(*failure_);
  }
  // A connection of its own, so that a long report does not hold up the limits.
  Postgres database(options_, kReportPatience, [&] { return is_down() || gives_up(); });
  return read_cluster_usage(database, query, hosts);
}

void ClusterLink::run() {
  for (Clock::duration pause{};;) {
    std::unique_lock lock(mutex_);
    const bool is_last = news_.wait_for(lock, pause, [this] { return stop_by_.has_value(); });
    ++rounds_begun_;
    lock.unlock();
    try {
      sync(is_last);
      pause = outbox_.has_more() ? std::chrono::milliseconds(0) : kSyncInterval;
    } catch (const std::exception& error) {
      note_failure(error.what());
      pause = kRetryInterval;
    }
    if (is_last && (pause != Clock::duration::zero() || is_out_of_time())) return;
  }
}

// Tokens leave the report before their rows arrive, so another replica may count too few for a
// moment, which the limiter rides out, but not too many, which would refuse a request wrongly.
void ClusterLink::sync(bool is_last) {
  const bool is_new = !database_;
  if (is_new) {
    database_.emplace(options_, kSyncPatience, [this] { return is_out_of_time(); });
    upgrade_cluster(*database_);
    outbox_.forget_places();
  }
  outbox_.prepare(*database_);
  ReplicaState state{.tenants = limiter_.activity(), .is_behind = is_down() || outbox_.is_behind()};
  for (const auto& [tenant, tokens] : outbox_.later_tokens()) {
    state.tenants[tenant].unrecorded_tokens += tokens;
  }
  publish_replica(*database_, name_, state);
  outbox_.send(*database_);
  if (is_new) prune_replicas(*database_);
  if (is_last || state.is_behind != outbox_.is_behind()) {
    state.is_behind = outbox_.is_behind();
    state.has_stopped = is_last;
    publish_replica(*database_, name_, state);
  }

  ClusterView view = read_cluster(*database_);
  const auto alive = std::ranges::count_if(
      view.replicas, [&](const auto& replica) { return view.is_alive(replica.second); });
  peers_.absorb(std::move(view), state.tenants, *directory_.current());
  note_success(static_cast<int>(alive));
}

void ClusterLink::note_success(int replicas) {
  const int64_t waiting = outbox_.count_waiting();
  const std::lock_guard lock(mutex_);
  if (!status_.is_connected) {
    spdlog::info("cluster: connected to {}", without_password(options_.database));
  }
  status_ = {true, replicas, waiting, status_.outages};
  failure_.reset();
  ++rounds_ended_;
  news_.notify_all();
}

void ClusterLink::note_failure(const std::string& cause) {
  database_.reset();
  limiter_.forget_open_elsewhere();
  const int64_t waiting = outbox_.count_waiting();
  const std::lock_guard lock(mutex_);
  if (failure_ != cause && !stop_by_) {
    spdlog::error("cluster: cannot use {}, so limits are this replica's own and rows wait: {}",
                  without_password(options_.database), cause);
  }
  status_ = {false, 0, waiting, status_.outages + (failure_ ? 0 : 1)};
  failure_ = cause;
  ++rounds_ended_;
  news_.notify_all();
}

bool ClusterLink::is_out_of_time() const {
  const std::lock_guard lock(mutex_);
  return stop_by_ && Clock::now() > *stop_by_;
}

bool ClusterLink::is_down() const {
  const std::lock_guard lock(mutex_);
  return failure_.has_value();
}

}  // namespace ternd
