#include "server/tenants/usage/recovery.h"

#include <fmt/format.h>

#include "engine/base/atomic_file.h"
#include "server/base/files.h"
#include "server/tenants/usage/backlog.h"
#include "server/tenants/usage/ledger_writer.h"
#include "server/tenants/usage/schema.h"

namespace ternd {
namespace {

// Past damage, ids are tried one by one at first, and then in steps of this part of the distance.
constexpr int64_t kStepsPerDoubling = 256;
constexpr int64_t kHighestId = int64_t{1} << 48;

void check_no_server_runs(const std::filesystem::path& state_dir) {
  for (int number = 0; exists(Backlog::path_in(state_dir, number)); ++number) {
    if (!is_locked(Backlog::path_in(state_dir, number))) continue;
    fail("a server is using {}; stop it first", state_dir.string());
  }
}

// Copies a table's rows, including those that lie between damaged pages.
class TableSalvage {
 public:
  TableSalvage(Database& from, Database& to, std::string table)
      : from_(from), to_(to), table_(std::move(table)) {}

  void run() {
    int64_t known = -1;  // every row up to this one that can be read is copied
    for (int64_t first = 0; first < kHighestId;) {
      const bool reached_end = copy(fmt::format("rowid >= {} ORDER BY rowid", first));
      if (reached_end || last_id_ >= first) {
        copy(fmt::format("rowid > {} AND rowid < {} ORDER BY rowid DESC", known, first));
        known = last_id_;
      }
      if (reached_end || known >= kHighestId) return;
      first = std::max(first, known);
      first += 1 + (first - known) / kStepsPerDoubling;
    }
  }

 private:
  // Returns false if it met damage.
  bool copy(const std::string& choice) {
    try {
      Database::Statement(from_,
                          fmt::format("SELECT rowid AS rowid, * FROM {} WHERE {}", table_, choice))
          .run({}, [this](const boost::json::object& row) { insert(row); });
      return true;
    } catch (const DamagedDatabase&) {
      return false;
    }
  }

  // A ledger of an earlier version has fewer columns, and its owner may have added some.
  void insert(const boost::json::object& row) {
    if (!insert_) prepare_insert(row);
    boost::json::array values;
    for (const std::string& column : columns_) values.push_back(row.at(column));
    insert_->run(values);
    last_id_ = std::max(last_id_, row.at("rowid").as_int64());
  }

  void prepare_insert(const boost::json::object& row) {
    for (const auto& column : to_.query("PRAGMA table_info(" + table_ + ")")) {
      const std::string name(column.at("name").as_string());
      if (row.contains(name) && name != "id") columns_.push_back(name);
    }
    insert_.emplace(to_, fmt::format("INSERT OR REPLACE INTO {} ({}) VALUES ({})", table_,
                                     fmt::join(columns_, ", "),
                                     fmt::join(std::vector(columns_.size(), '?'), ", ")));
  }

  Database& from_;
  Database& to_;
  std::string table_;
  std::vector<std::string> columns_{"rowid"};
  std::optional<Database::Statement> insert_;
  int64_t last_id_ = -1;
};

boost::json::array readable_tables(Database& ledger) {
  try {
    return ledger.query(
        "SELECT name FROM sqlite_schema WHERE name IN ('requests', 'carried', 'archived')");
  } catch (const DamagedDatabase&) {
    return {};
  }
}

int64_t salvage_rows(const std::filesystem::path& from, const std::filesystem::path& to) {
  Database damaged(from, Database::Mode::kRead);
  // Otherwise SQLite reads nothing of a file that is shorter than its header says.
  damaged.execute("PRAGMA writable_schema = ON");
  Database fresh(to, Database::Mode::kCreateSingleFile);
  upgrade_ledger(fresh);
  fresh.transact([&] {
    for (const boost::json::value& table : readable_tables(damaged)) {
      TableSalvage(damaged, fresh, std::string(table.at("name").as_string())).run();
    }
  });
  return fresh.number("SELECT count(*) FROM requests");
}

bool is_ledger_sound(const std::filesystem::path& state_dir) {
  try {
    inspect_ledger(state_dir);
    return true;
  } catch (const DamagedDatabase&) {
    return false;
  }
}

}  // namespace

std::optional<Recovery> recover_ledger(const std::filesystem::path& state_dir) {
  const Descriptor lock = lock_folder(state_dir);
  if (is_ledger_sound(state_dir)) return std::nullopt;
  check_no_server_runs(state_dir);
  const std::filesystem::path path = ledger_path(state_dir);
  const std::filesystem::path fresh = with_suffix(path, ".new");
  std::error_code error;
  std::filesystem::remove(fresh, error);
  Recovery recovery{salvage_rows(path, fresh), name_beside(path, "damaged")};
  copy_owner_and_mode(path, fresh);  // the command is often run as root, and the server is not
  // The old file is linked, not renamed, so that the ledger's name is never free for a server to
  // begin afresh.
  create_hard_link(path, recovery.damaged_file, error);
  if (error) fail("cannot create {}: {}", recovery.damaged_file.string(), error.message());
  for (const char* suffix : {"-wal", "-shm"}) {
    const std::filesystem::path log = with_suffix(path, suffix);
    if (!is_absent(log)) publish_file(log, with_suffix(recovery.damaged_file, suffix));
  }
  publish_file(fresh, path);
  return recovery;
}

}  // namespace ternd
