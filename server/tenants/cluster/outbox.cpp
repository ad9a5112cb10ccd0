#include "server/tenants/cluster/outbox.h"

#include <spdlog/spdlog.h>

#include "server/tenants/cluster/leftovers.h"

namespace ternd {

Outbox::Outbox(Ledger& ledger)
    : ledger_(ledger), shipper_([&ledger](const Ledger::Reader& read) { ledger.read(read); }) {
  // A client may give all its requests one id, so two replicas' rows may differ in nothing else.
  ledger_.scatter_ids();
  ledger_.watch_moves([this](Database& moved) { on_moved(moved); });
}

Outbox::~Outbox() { ledger_.watch_moves({}); }

void Outbox::on_moved(Database& moved) try {
  keep_leftovers(moved, shipper_.last_shipped());
  may_have_leftovers_ = true;
} catch (const std::exception& error) {
  spdlog::error("cluster: give the moved ledger to `ternd usage --ship --ledger FILE`, since {}",
                error.what());
}

void Outbox::forget_places() {
  shipper_.forget_place();
  if (leftover_shipper_) leftover_shipper_->forget_place();
}

void Outbox::prepare(Postgres& database) try {
  batch_ = {};
  leftover_batch_ = {};
  has_more_ = false;
  batch_ = shipper_.next_batch(database);
  has_more_ = !batch_.is_last;
  prepare_leftovers(database);
  is_unreadable_ = false;
} catch (const ClusterError&) {
  throw;
} catch (const std::exception& error) {
  may_have_leftovers_ = true;
  leftover_shipper_.reset();
  if (std::exchange(is_unreadable_, true)) return;
  spdlog::error("cluster: cannot read the rows to ship, and will keep trying: {}", error.what());
}

void Outbox::prepare_leftovers(Postgres& database) {
  if (!leftover_shipper_) {
    if (!may_have_leftovers_.exchange(false)) return;
    const std::vector<std::filesystem::path> paths = find_leftovers(ledger_.path().parent_path());
    if (paths.empty()) return;
    leftover_path_ = paths.front();
    leftover_shipper_.emplace(open_ledger_file(leftover_path_));
  }
  leftover_batch_ = leftover_shipper_->next_batch(database);
  has_more_ = true;
}

void Outbox::send(Postgres& database) {
  shipper_.send(database, batch_);
  if (!leftover_shipper_) return;
  leftover_shipper_->send(database, leftover_batch_);
  if (!leftover_batch_.is_last) return;
  leftover_shipper_.reset();
  // One that cannot be deleted must not be found again at once, for ever.
  std::error_code error;
  std::filesystem::remove(leftover_path_, error);
  if (!error) may_have_leftovers_ = true;
}

int64_t Outbox::count_waiting() const try {
  return shipper_.count_waiting() + (leftover_shipper_ ? leftover_shipper_->count_waiting() : 0);
} catch (const std::exception&) {
  return 0;  // the ledger has an alert of its own
}

}  // namespace ternd
