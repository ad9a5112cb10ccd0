#include "server/tenants/cluster/shipper.h"

#include <algorithm>

#include "engine/base/values.h"
#include "server/tenants/cluster/tables.h"
#include "server/tenants/usage/schema.h"

namespace ternd {
namespace {

constexpr size_t kBatchRows = 1000;  // replies wait for the ledger while these are read

constexpr int64_t kMostCountedRows = 100'000;

constexpr std::string_view kRowKey =
    "(ended_at_ms, ledger_row, request_id, tenant, prompt_tokens, completion_tokens)";

// One statement, so it is atomic, and holds no lock while it waits for us. A row counts against
// the day on which it ended by the database's clock, which all replicas share. The order of the
// second insertion keeps two replicas from deadlocking.
constexpr std::string_view kStoreRows = R"(
  WITH allowed AS (
    SELECT FROM ternd_schema WHERE version = $7 AND ($2::bigint = 0 OR EXISTS (
      SELECT FROM ternd_requests WHERE {0} = ($1, $2, $3, $4, $5, $6)))),
  added AS (
    INSERT INTO ternd_requests
    SELECT batch.* FROM allowed, json_populate_recordset(NULL::ternd_requests, $8) AS batch
    ON CONFLICT {0} DO NOTHING RETURNING *),
  spent AS (
    INSERT INTO ternd_spending AS old
    SELECT (ended_at_ms - $9 + (extract(epoch FROM now()) * 1000)::bigint) / 86400000, tenant,
           sum(prompt_tokens - cached_tokens + completion_tokens)
    FROM added GROUP BY 1, 2 ORDER BY 1, 2
    ON CONFLICT (day, tenant)
    DO UPDATE SET charged_tokens = old.charged_tokens + excluded.charged_tokens)
  SELECT (SELECT count(*) FROM added) AS added FROM allowed)";

std::vector<LedgerRow> read_rows(Database& ledger, std::string_view choice,
                                 const boost::json::array& parameters) {
  const int version = ledger_version(ledger);
  if (version == 0) return {};
  const char* table = version > 1 ? "requests"
                                  : "(SELECT *, 1 AS request_count, 0 AS clock_offset_ms "
                                    "FROM requests)";
  std::vector<LedgerRow> rows;
  Database::Statement(ledger,
                      fmt::format("SELECT {}, id FROM {} WHERE {}", kRecordColumns, table, choice))
      .run(parameters, [&](const boost::json::object& row) {
        boost::json::array values;
        for (const auto& cell : row) values.push_back(cell.value());
        rows.push_back({row.at("id").as_int64(), record_from_values(values)});
      });
  return rows;
}

// In the order of kRowKey.
boost::json::array key_values(const LedgerRow& row) {
  const UsageRecord& of = row.record;
  return {of.ended_at_ms, row.id, of.request_id, of.tenant, of.prompt_tokens, of.completion_tokens};
}

int64_t highest_id(Database& ledger) { return ledger.number("SELECT max(id) FROM requests"); }

bool cluster_holds(Postgres& database, const LedgerRow& row) {
  const std::string statement =
      fmt::format("SELECT FROM ternd_requests WHERE {} = ($1, $2, $3, $4, $5, $6)", kRowKey);
  return !database.query(statement, key_values(row)).empty();
}

boost::json::array rows_as_json(const std::vector<LedgerRow>& rows) {
  const std::vector<std::string_view> columns = split_list(kRecordColumns, ',');
  boost::json::array objects;
  for (const LedgerRow& row : rows) {
    boost::json::object object{{"ledger_row", row.id}};
    boost::json::array values = record_values(row.record);
    for (size_t i = 0; i < columns.size(); ++i) {
      if (values[i].is_string()) values[i] = plain_text(values[i].get_string());
      object[columns[i] == "user" ? "end_user" : columns[i]] = std::move(values[i]);
    }
    objects.emplace_back(std::move(object));
  }
  return objects;
}

int64_t start_of_today_ms() { return unix_ms() / kMsPerDay * kMsPerDay; }

int64_t tokens_today(const UsageRecord& record) {
  return record.ended_at_ms >= start_of_today_ms() ? record.charged_tokens() : 0;
}

}  // namespace

bool ledger_holds(Database& ledger, const LedgerRow& row) {
  const std::vector<LedgerRow> there = read_rows(ledger, "id = ?", {row.id});
  return !there.empty() && key_values(there[0]) == key_values(row);
}

Shipper::Batch Shipper::next_batch(Postgres& database) {
  if (!knows_place_) find_place(database);
  Batch batch;
  open_([&](Database& ledger, std::span<const UsageRecord> backlog) {
    if (last_ && !ledger_holds(ledger, *last_)) return forget_place();
    batch.rows = read_rows(ledger, "id > ? ORDER BY id LIMIT ?",
                           {last_ ? last_->id : 0, static_cast<int64_t>(kBatchRows)});
    batch.is_last = batch.rows.size() < kBatchRows;
    count_later_tokens(ledger, batch.rows);
    batch.later_tokens = later_tokens_;
    batch.backlog = backlog.size();
    for (const UsageRecord& row : backlog) batch.later_tokens[row.tenant] += tokens_today(row);
  });
  return batch;
}

// It goes back from the end in steps that double, and then halves the rest, so the number of
// questions is the logarithm of what is waiting.
void Shipper::find_place(Postgres& database) {
  std::optional<LedgerRow> found;
  int64_t low = 0;   // all rows up to this one are shipped
  int64_t high = 0;  // and none after this one
  open_([&](Database& ledger, auto) { high = highest_id(ledger); });
  for (int64_t step = 0; low < high;) {
    const int64_t guess = high - std::min(step, (high - low) / 2);
    std::vector<LedgerRow> latest;
    open_([&](Database& ledger, auto) {
      latest = read_rows(ledger, "id > ? AND id <= ? ORDER BY id DESC LIMIT 1", {low, guess});
    });
    if (latest.empty() || cluster_holds(database, latest[0])) {
      if (!latest.empty()) found = latest[0];
      low = guess;
    } else {
      high = latest[0].id - 1;
      step = 2 * std::min(step, high / 2) + 1;
    }
  }
  set_last_shipped(std::move(found));
  later_tokens_.clear();
  counted_id_ = 0;
  knows_place_ = true;
}

// While old rows are being shipped, today's come last, but other replicas must count them already.
// Each row is added once and taken away once.
void Shipper::count_later_tokens(Database& ledger, const std::vector<LedgerRow>& rows) {
  if (rows.size() < kBatchRows) return later_tokens_.clear();
  for (const LedgerRow& row : rows) {
    if (row.id <= counted_id_) later_tokens_[row.record.tenant] -= tokens_today(row.record);
  }
  for (const boost::json::value& total : ledger.query(
           "SELECT tenant, sum(prompt_tokens - cached_tokens + completion_tokens) AS tokens "
           "FROM requests WHERE id > ? AND ended_at_ms >= ? GROUP BY tenant",
           {std::max(counted_id_, rows.back().id), start_of_today_ms()})) {
    later_tokens_[std::string(total.at("tenant").as_string())] += total.at("tokens").as_int64();
  }
  counted_id_ = highest_id(ledger);
}

int64_t Shipper::send(Postgres& database, const Batch& batch) {
  if (!knows_place_) return 0;
  boost::json::array values = key_values(last_.value_or(LedgerRow{}));
  values.emplace_back(kClusterVersion);
  values.emplace_back(rows_as_json(batch.rows));
  values.emplace_back(unix_ms());
  const boost::json::array stored = database.query(fmt::format(kStoreRows, kRowKey), values);
  if (stored.empty()) throw ClusterError("it has lost rows, or its tables have been upgraded");
  if (!batch.rows.empty()) set_last_shipped(batch.rows.back());
  return stored[0].at("added").as_int64();
}

int64_t Shipper::count_waiting() const {
  int64_t count = 0;
  open_([&](Database& ledger, auto) {
    const int64_t shipped = last_ && ledger_holds(ledger, *last_) ? last_->id : 0;
    count = ledger.number("SELECT count(*) FROM (SELECT 1 FROM requests WHERE id > ? LIMIT ?)",
                          {shipped, kMostCountedRows});
  });
  return count;
}

std::optional<LedgerRow> Shipper::last_shipped() const {
  const std::lock_guard lock(mutex_);
  return last_;
}

void Shipper::set_last_shipped(std::optional<LedgerRow> row) {
  const std::lock_guard lock(mutex_);
  last_ = std::move(row);
}

Shipper::Opener open_ledger_file(const std::filesystem::path& path) {
  const auto ledger = std::make_shared<Database>(path, Database::Mode::kRead);
  return [ledger](const Ledger::Reader& read) { read(*ledger, {}); };
}

// No search would do for an archive, whose older rows may have left before there was a cluster.
int64_t ship_file(Postgres& database, const std::filesystem::path& path) {
  Shipper shipper(open_ledger_file(path));
  shipper.start_at_first_row();
  int64_t added = 0;
  for (bool is_done = false; !is_done;) {
    const Shipper::Batch batch = shipper.next_batch(database);
    added += shipper.send(database, batch);
    is_done = batch.is_last;
  }
  return added;
}

}  // namespace ternd
