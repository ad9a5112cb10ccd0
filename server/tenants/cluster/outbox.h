#pragma once

#include <atomic>
#include <optional>

#include "server/tenants/cluster/shipper.h"

namespace ternd {

// All that a running server has to ship: its ledger, and the leftovers of ledgers that were moved.
// A file that cannot be read is logged and tried again, so that limits are still shared. Only a
// ClusterError is thrown.
class Outbox {
 public:
  explicit Outbox(Ledger& ledger);
  ~Outbox();

  void forget_places();

  // Reads the next rows, which `send` then ships.
  void prepare(Postgres& database);
  void send(Postgres& database);

  // These tell of what is left once the prepared rows have been sent.
  const TokensByTenant& later_tokens() const { return batch_.later_tokens; }
  bool is_behind() const { return has_more() || is_unreadable_ || batch_.backlog > 0; }
  bool has_more() const { return has_more_; }  // that could be sent at once

  int64_t count_waiting() const;

 private:
  void on_moved(Database& moved);
  void prepare_leftovers(Postgres& database);

  Ledger& ledger_;
  Shipper shipper_;
  Shipper::Batch batch_;
  std::atomic<bool> may_have_leftovers_ = true;
  std::filesystem::path leftover_path_;
  std::optional<Shipper> leftover_shipper_;
  Shipper::Batch leftover_batch_;
  bool has_more_ = false;
  bool is_unreadable_ = false;
};

}  // namespace ternd
