#pragma once

#include <boost/json/array.hpp>
#include <chrono>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ternd {

// Takes YYYY-MM-DD. Throws an Error.
std::chrono::sys_days parse_day(const std::string& text);

// Gives the start of the day, in milliseconds since 1970.
int64_t start_ms(std::chrono::sys_days day);

enum class UsageScope { kCluster, kReplica };

struct UsageQuery {
  // Takes "tenant", "since", "until", "by" or "scope", as a flag or a URL gives it. Throws an
  // Error.
  void set(std::string_view name, const std::string& value);

  int64_t end_ms() const;  // just after the period

  // Gives nothing where there is no cluster. Throws an Error if a cluster's usage is asked for
  // there.
  std::optional<UsageScope> scope_given(bool has_cluster) const;

  std::optional<std::string> tenant;
  std::optional<std::chrono::sys_days> first_day;
  std::optional<std::chrono::sys_days> last_day;
  std::vector<std::string> groups = {"tenant"};  // a row for each combination of these
  std::optional<UsageScope> scope;
};

// Totals from the ledger.
struct UsageReport {
  std::vector<std::string> columns;  // the groups, which are text, and then the counts
  size_t groups = 0;
  boost::json::array rows;  // objects, in the groups' order
  std::optional<UsageScope> scope;
  std::string warning;  // a sentence, if rows may be missing
};

// A table of requests, and the SQL in which SQLite's and PostgreSQL's differ.
struct UsageSource {
  std::string_view table;
  std::string_view user;
  std::string_view day;
  std::string_view requests = "sum(request_count)";
  std::function<boost::json::array(const std::string&, const boost::json::array&)> query;
};

UsageReport total_usage(const UsageSource& source, const UsageQuery& query);

// Safe beside a server that writes. Throws an Error.
UsageReport read_usage(const std::filesystem::path& ledger, const UsageQuery& query);

}  // namespace ternd
