#include "server/tenants/usage/database.h"

#include <sqlite3.h>

namespace ternd {
namespace {

namespace json = boost::json;

constexpr int kPatienceMs = 3000;

int bind_parameter(sqlite3_stmt* statement, int index, const json::value& value) {
  if (const json::string* text = value.if_string()) {
    return sqlite3_bind_text64(statement, index, text->data(), text->size(), nullptr, SQLITE_UTF8);
  }
  return sqlite3_bind_int64(statement, index, value.as_int64());
}

json::object read_row(sqlite3_stmt* statement) {
  json::object row;
  for (int i = 0; i < sqlite3_column_count(statement); ++i) {
    json::value& cell = row[sqlite3_column_name(statement, i)];
    if (sqlite3_column_type(statement, i) == SQLITE_TEXT) {
      const auto* text = reinterpret_cast<const char*>(sqlite3_column_text(statement, i));
      cell = json::string_view(text, sqlite3_column_bytes(statement, i));
    } else {
      cell = static_cast<int64_t>(sqlite3_column_int64(statement, i));
    }
  }
  return row;
}

}  // namespace

Database::Statement::Statement(Database& database, const std::string& text)
    : database_(database), prepared_(nullptr, sqlite3_finalize) {
  sqlite3_stmt* prepared = nullptr;
  database.expect(
      sqlite3_prepare_v2(database.connection_.get(), text.c_str(), -1, &prepared, nullptr),
      SQLITE_OK);
  prepared_.reset(prepared);
}

void Database::Statement::run(const json::array& parameters,
                              const std::function<void(json::object)>& on_row) {
  sqlite3_reset(prepared_.get());
  int index = 0;
  for (const json::value& value : parameters) {
    database_.expect(bind_parameter(prepared_.get(), ++index, value), SQLITE_OK);
  }
  int status = SQLITE_OK;
  while ((status = sqlite3_step(prepared_.get())) == SQLITE_ROW) on_row(read_row(prepared_.get()));
  database_.expect(status, SQLITE_DONE);
}

Database::Database(std::filesystem::path path, Mode mode)
    : path_(std::move(path)), connection_(nullptr, sqlite3_close) {
  const int flags =
      mode == Mode::kRead ? SQLITE_OPEN_READONLY : SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE;
  sqlite3* opened = nullptr;
  const int status = sqlite3_open_v2(path_.string().c_str(), &opened, flags, nullptr);
  connection_.reset(opened);
  expect(status, SQLITE_OK);
  sqlite3_busy_timeout(opened, kPatienceMs);
  if (mode == Mode::kCreate) use_write_ahead_log();
}

void Database::set_patience(std::chrono::milliseconds patience) {
  sqlite3_busy_timeout(connection_.get(), static_cast<int>(patience.count()));
}

// SQLite does not wait for this lock by itself, and two servers may start at once.
void Database::use_write_ahead_log() {
  constexpr int kPauseMs = 10;
  int status = SQLITE_BUSY;
  for (int waited = 0; status == SQLITE_BUSY && waited < kPatienceMs;) {
    status =
        sqlite3_exec(connection_.get(), "PRAGMA journal_mode = WAL", nullptr, nullptr, nullptr);
    if (status == SQLITE_BUSY) waited += sqlite3_sleep(kPauseMs);
  }
  expect(status, SQLITE_OK);
  execute("PRAGMA synchronous = NORMAL; PRAGMA journal_size_limit = 16777216");
  // Someone who may only read the folder needs the log's files to be there, though empty.
  int keep = 1;
  sqlite3_file_control(connection_.get(), "main", SQLITE_FCNTL_PERSIST_WAL, &keep);
}

void Database::execute(const std::string& script) {
  expect(sqlite3_exec(connection_.get(), script.c_str(), nullptr, nullptr, nullptr), SQLITE_OK);
}

json::array Database::query(const std::string& statement, const json::array& parameters) {
  json::array rows;
  Statement(*this, statement).run(parameters, [&](json::object row) {
    rows.emplace_back(std::move(row));
  });
  return rows;
}

int64_t Database::number(const std::string& statement, const json::array& parameters) {
  return query(statement, parameters).at(0).as_object().begin()->value().as_int64();
}

void Database::transact(const std::function<void()>& work) {
  execute("BEGIN IMMEDIATE");
  try {
    work();
    execute("COMMIT");
  } catch (...) {
    // This fails if SQLite has rolled back already, as it may on a full disk.
    sqlite3_exec(connection_.get(), "ROLLBACK", nullptr, nullptr, nullptr);
    throw;
  }
}

void Database::expect(int status, int wanted) const {
  if (status == wanted) return;
  const std::string message =
      fmt::format("{}: {}", path_.string(), sqlite3_errmsg(connection_.get()));
  if (status == SQLITE_CORRUPT || status == SQLITE_NOTADB) throw DamagedDatabase(message);
  throw Error(message);
}

}  // namespace ternd
