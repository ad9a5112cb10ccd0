#pragma once

#include <boost/json/value.hpp>
#include <chrono>
#include <functional>
#include <memory>
#include <string>

#include "engine/base/error.h"
#include "server/tenants/cluster/options.h"

struct pg_conn;

namespace ternd {

// The shared database is at fault, or the way to it. The message never holds the password.
struct ClusterError : Error {
  using Error::Error;
};

// A connection to PostgreSQL, for one thread at a time. A failure throws a ClusterError, after
// which the connection is of no use.
class Postgres {
 public:
  // `patience` is for each statement. `gives_up`, if there is one, can cut any wait short.
  Postgres(const ClusterOptions& options, std::chrono::seconds patience,
           std::function<bool()> gives_up = {});

  // Runs any number of statements.
  void execute(const std::string& script);

  // Runs one statement, and gives an object for each row, by column name. A parameter that is no
  // string is sent as JSON text.
  boost::json::array query(const std::string& statement, const boost::json::array& parameters = {});

  // Runs one statement, and gives the first column of its first row.
  boost::json::value single(const std::string& statement,
                            const boost::json::array& parameters = {});

 private:
  using Handle = std::unique_ptr<pg_conn, void (*)(pg_conn*)>;

  Handle connect(const ClusterOptions& options) const;
  boost::json::array await_rows();
  void check_is_wanted() const;
  void expect(bool has_worked) const;

  std::chrono::seconds patience_;
  std::function<bool()> gives_up_;
  Handle connection_;
};

}  // namespace ternd
