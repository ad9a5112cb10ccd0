#pragma once

#include <filesystem>
#include <mutex>
#include <optional>
#include <vector>

#include "server/tenants/cluster/postgres.h"
#include "server/tenants/usage/ledger.h"

namespace ternd {

struct LedgerRow {
  int64_t id = 0;
  UsageRecord record;
};

// Whether this very row is there, and not another that was given its id after a restore.
bool ledger_holds(Database& ledger, const LedgerRow& row);

// Sends one ledger's rows to the cluster's database, in the order of their ids.
//
// There, a row's key is its end, its id, its request's id, its tenant and its tokens. A copy of the
// ledger has the same keys, so a row that is sent twice is stored once. Rows are stored only if the
// one before them is there, so what has been shipped is always a start of the ledger. No mark of
// that place is kept, since a restore of either side would make it wrong: a search finds it.
//
// Failures throw a ClusterError if the database is at fault, and another Error if the ledger is.
class Shipper {
 public:
  using Opener = std::function<void(const Ledger::Reader&)>;  // lends the ledger for a moment

  struct Batch {
    std::vector<LedgerRow> rows;
    bool is_last = false;
    TokensByTenant later_tokens;  // of today, in the rows that follow these
    size_t backlog = 0;           // rows that the ledger itself is yet to get
  };

  explicit Shipper(Opener open) : open_(std::move(open)) {}

  void forget_place() { knows_place_ = false; }
  void start_at_first_row() { knows_place_ = true; }

  Batch next_batch(Postgres& database);

  // Takes the latest batch, and returns how many of its rows the database did not have.
  int64_t send(Postgres& database, const Batch& batch);

  // It counts all rows until the place is first known, and stops at 100,000.
  int64_t count_waiting() const;

  std::optional<LedgerRow> last_shipped() const;  // any thread may call it

 private:
  void find_place(Postgres& database);
  void count_later_tokens(Database& ledger, const std::vector<LedgerRow>& rows);
  void set_last_shipped(std::optional<LedgerRow> row);

  Opener open_;
  bool knows_place_ = false;
  mutable std::mutex mutex_;  // for `last_shipped` on other threads
  std::optional<LedgerRow> last_;
  TokensByTenant later_tokens_;  // of the rows up to `counted_id_`
  int64_t counted_id_ = 0;
};

// Opens a ledger that no server of this process writes. Throws an Error.
Shipper::Opener open_ledger_file(const std::filesystem::path& path);

// Offers every row of a ledger or an archive, and returns how many the database did not have.
int64_t ship_file(Postgres& database, const std::filesystem::path& path);

}  // namespace ternd
