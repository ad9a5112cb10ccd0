#pragma once

#include <boost/json/value.hpp>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <vector>

struct sqlite3;

namespace ternd {

// A connection to an SQLite file, for one thread at a time. A failure throws an Error that names
// the file.
class Database {
 public:
  enum class Mode { kRead, kCreate };

  // kCreate also puts the file in WAL mode, in which readers and the writer never wait for each
  // other, and a commit survives the end of the process.
  Database(std::filesystem::path path, Mode mode);

  const std::filesystem::path& path() const { return path_; }

  // Any number of statements.
  void execute(const std::string& script);

  // One statement. Gives an object for each row, by column name. Values are text or int64.
  boost::json::array query(const std::string& statement,
                           const std::vector<boost::json::value>& parameters = {});

  // Keeps all that `work` writes, or none of it.
  void transact(const std::function<void()>& work);

 private:
  void use_write_ahead_log();
  void expect(int status, int wanted) const;

  std::filesystem::path path_;
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> connection_;
};

}  // namespace ternd
