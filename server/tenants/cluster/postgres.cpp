#include "server/tenants/cluster/postgres.h"

#include <fmt/format.h>
#include <libpq-fe.h>

#include <array>
#include <boost/json/parse.hpp>
#include <future>
#include <thread>
#include <vector>

#include "engine/base/json.h"
#include "engine/base/values.h"
#include "server/base/socket_wait.h"
#include "server/tenants/usage/record.h"

namespace ternd {
namespace {

constexpr std::chrono::milliseconds kLongestBlindWait(50);
constexpr const char* kConnectSeconds = "3";  // for each host; the URL may say otherwise

// From PostgreSQL's catalog, in which they never change.
constexpr Oid kBooleanType = 16;
constexpr Oid kTextType = 25;

using QueryResult = std::unique_ptr<PGresult, void (*)(PGresult*)>;

// The lines after the first are hints for a person at a terminal, or quote a row.
[[noreturn]] void fail_with_first_line(std::string_view message) {
  throw ClusterError(printable(plain_text(message.substr(0, message.find('\n')))));
}

// The other types that we ask for are numbers and JSON.
boost::json::value cell_of(const PGresult* result, int row, int column) {
  const char* text = PQgetvalue(result, row, column);
  if (PQgetisnull(result, row, column) != 0) return nullptr;
  if (PQftype(result, column) == kTextType) return boost::json::string(text);
  if (PQftype(result, column) == kBooleanType) return *text == 't';
  return boost::json::parse(text);
}

boost::json::array rows_of(const PGresult* result) {
  boost::json::array rows;
  for (int row = 0; row < PQntuples(result); ++row) {
    boost::json::object cells;
    for (int column = 0; column < PQnfields(result); ++column) {
      cells[PQfname(result, column)] = cell_of(result, row, column);
    }
    rows.emplace_back(std::move(cells));
  }
  return rows;
}

}  // namespace

Postgres::Postgres(const ClusterOptions& options, std::chrono::seconds patience,
                   std::function<bool()> gives_up)
    : patience_(patience), gives_up_(std::move(gives_up)), connection_(connect(options)) {
  expect(PQstatus(connection_.get()) == CONNECTION_OK);
  expect(PQsetnonblocking(connection_.get(), 1) == 0);
  PQsetNoticeProcessor(
      connection_.get(), [](void*, const char*) {}, nullptr);
  // With the timeouts, a replica that has gone silent leaves no lock and no work behind.
  execute(fmt::format(
      "SET statement_timeout = '{0}s'; SET idle_in_transaction_session_timeout = '{0}s';"
      "SET default_transaction_isolation = 'read committed'",
      patience.count()));
}

// Even libpq's asynchronous form blocks to look up a name, so a thread of its own does all of it.
Postgres::Handle Postgres::connect(const ClusterOptions& options) const {
  std::packaged_task<Handle()> task([url = options.database, password = options.read_password()] {
    // A later value replaces an earlier one, unless it is empty.
    const std::array<const char*, 6> names{"connect_timeout", "fallback_application_name", "dbname",
                                           "password", "client_encoding"};
    const std::array<const char*, 6> values{kConnectSeconds, "ternd", url.c_str(), password.c_str(),
                                            "UTF8"};
    return Handle(PQconnectdbParams(names.data(), values.data(), 1), PQfinish);
  });
  std::future<Handle> connected = task.get_future();
  std::thread thread(std::move(task));
  try {
    while (connected.wait_for(kLongestBlindWait) != std::future_status::ready) check_is_wanted();
  } catch (...) {
    thread.detach();
    throw;
  }
  thread.join();
  return connected.get();
}

void Postgres::execute(const std::string& script) {
  expect(PQsendQuery(connection_.get(), script.c_str()) == 1);
  await_rows();
}

boost::json::array Postgres::query(const std::string& statement,
                                   const boost::json::array& parameters) {
  std::vector<std::string> texts;
  for (const boost::json::value& value : parameters) {
    texts.push_back(value.is_string() ? plain_text(value.get_string()) : json_text(value));
  }
  std::vector<const char*> values;
  for (const std::string& text : texts) values.push_back(text.c_str());
  expect(PQsendQueryParams(connection_.get(), statement.c_str(), static_cast<int>(values.size()),
                           nullptr, values.data(), nullptr, nullptr, 0) == 1);
  return await_rows();
}

boost::json::value Postgres::single(const std::string& statement,
                                    const boost::json::array& parameters) {
  return query(statement, parameters).at(0).as_object().begin()->value();
}

boost::json::array Postgres::await_rows() {
  PGconn* link = connection_.get();
  const auto deadline = std::chrono::steady_clock::now() + patience_;
  for (boost::json::array rows;;) {
    for (int unsent = PQflush(link); unsent != 0 || PQisBusy(link) != 0; unsent = PQflush(link)) {
      expect(unsent >= 0);
      check_is_wanted();
      if (std::chrono::steady_clock::now() > deadline) {
        throw ClusterError(fmt::format("it has not answered for {} s", patience_.count()));
      }
      wait_for_socket(PQsocket(link), unsent > 0, kLongestBlindWait);
      expect(PQconsumeInput(link) == 1);
    }
    const QueryResult result(PQgetResult(link), PQclear);
    if (!result) return rows;
    const ExecStatusType status = PQresultStatus(result.get());
    if (status != PGRES_TUPLES_OK && status != PGRES_COMMAND_OK) {
      fail_with_first_line(PQresultErrorMessage(result.get()));
    }
    rows = rows_of(result.get());
  }
}

void Postgres::check_is_wanted() const {
  if (gives_up_ && gives_up_()) throw ClusterError("it has not answered");
}

void Postgres::expect(bool has_worked) const {
  if (!has_worked) fail_with_first_line(PQerrorMessage(connection_.get()));
}

}  // namespace ternd
