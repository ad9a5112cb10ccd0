#pragma once

#include <filesystem>
#include <string>

namespace ternd {

struct ClusterOptions {
  bool is_set() const { return !database.empty(); }

  // Gives nothing if there is no file. Throws an Error.
  std::string read_password() const;

  std::string database;  // a URL that may hold a password, so show only `without_password`
  std::filesystem::path password_file;
};

// Throws an Error, which quotes nothing of the text, unless libpq reads it as it was meant.
void check_database_url(const std::string& url);

// `url` must have passed that check.
std::string without_password(const std::string& url);

}  // namespace ternd
