#pragma once

// server/tenants/cluster shares usage and limits among replicas, through PostgreSQL. One thread
// does all of it in the background, and a request sees only the limiter and the ledger.

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <optional>
#include <thread>

#include "server/tenants/cluster/cluster_report.h"
#include "server/tenants/cluster/outbox.h"
#include "server/tenants/cluster/roster.h"
#include "server/tenants/directory.h"

namespace ternd {

// A replica's tie to the cluster's database. In each round it reports what is running here, ships
// the ledger's new rows, and tells the limiter of the others' spending. Thread-safe.
class ClusterLink {
 public:
  struct Status {
    bool is_connected = false;
    int replicas = 0;  // that are alive, with this one
    int64_t unshipped_rows = 0;
    int64_t outages = 0;
  };

  // It does not wait for the database.
  ClusterLink(ClusterOptions options, const Directory& directory, Limiter& limiter, Ledger& ledger);
  ~ClusterLink();  // closes the ledger, and ships its last rows if that is quick

  Status status() const;

  // Has every row that this replica had recorded. Throws a ClusterError, at once if the database is
  // known to be down, and as soon as it is found to be or `gives_up` says so.
  UsageReport read_usage(const UsageQuery& query, HostNames hosts,
                         const std::function<bool()>& gives_up);

 private:
  using Clock = std::chrono::steady_clock;

  void run();
  void sync(bool is_last);
  void note_success(int replicas);
  void note_failure(const std::string& cause);
  bool is_out_of_time() const;
  bool is_down() const;

  const ClusterOptions options_;
  const Directory& directory_;
  Limiter& limiter_;
  Ledger& ledger_;
  const ReplicaName name_;

  // Only the thread uses these three.
  Outbox outbox_;
  Peers peers_;
  std::optional<Postgres> database_;

  mutable std::mutex mutex_;
  std::condition_variable news_;
  Status status_;
  std::optional<std::string> failure_;  // of the last round
  int64_t rounds_begun_ = 0;
  int64_t rounds_ended_ = 0;
  std::optional<Clock::time_point> stop_by_;
  std::thread thread_;
};

}  // namespace ternd
