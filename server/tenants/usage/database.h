#pragma once

#include <boost/json/value.hpp>
#include <chrono>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>

#include "engine/base/error.h"

struct sqlite3;
struct sqlite3_stmt;

namespace ternd {

// The file's own bytes are at fault, so trying again will not help.
struct DamagedDatabase : Error {
  using Error::Error;
};

// A connection to an SQLite file, for one thread at a time. A failure throws an Error that names
// the file. Values are text or int64.
class Database {
 public:
  enum class Mode {
    kRead,
    // Puts the file in WAL mode, in which readers and the writer never wait for each other, and a
    // commit survives the end of the process.
    kCreate,
    kCreateSingleFile,  // a commit is in the file itself, and survives a power cut
  };

  // One statement, which may be run many times. It must not outlive its Database.
  class Statement {
   public:
    Statement(Database& database, const std::string& text);

    // `on_row` gets an object for each row, by column name.
    void run(const boost::json::array& parameters,
             const std::function<void(boost::json::object)>& on_row = {});

   private:
    Database& database_;
    std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> prepared_;
  };

  Database(std::filesystem::path path, Mode mode);

  const std::filesystem::path& path() const { return path_; }

  // How long to wait for another connection's lock; 3 seconds at first.
  void set_patience(std::chrono::milliseconds patience);

  // Runs any number of statements.
  void execute(const std::string& script);

  // Runs one statement, and gives all its rows.
  boost::json::array query(const std::string& statement, const boost::json::array& parameters = {});

  // Runs one statement, and gives the first column of its first row.
  int64_t number(const std::string& statement, const boost::json::array& parameters = {});

  // Keeps all that `work` writes, or none of it.
  void transact(const std::function<void()>& work);

 private:
  void use_write_ahead_log();
  void expect(int status, int wanted) const;

  std::filesystem::path path_;
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> connection_;
};

}  // namespace ternd
