#pragma once

#include <boost/json/array.hpp>
#include <chrono>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ternd {

// Takes YYYY-MM-DD. Throws an Error.
std::chrono::sys_days parse_day(const std::string& text);

// Gives the start of the day, in milliseconds since 1970.
int64_t start_ms(std::chrono::sys_days day);

struct UsageQuery {
  // Takes "tenant", "since", "until" or "by", as a flag or a URL gives it. Throws an Error.
  void set(std::string_view name, const std::string& value);

  std::optional<std::string> tenant;
  std::optional<std::chrono::sys_days> first_day;
  std::optional<std::chrono::sys_days> last_day;
  std::vector<std::string> groups = {"tenant"};  // a row for each combination of these
};

// Totals from the ledger.
struct UsageReport {
  std::vector<std::string> columns;  // the groups, which are text, and then the counts
  size_t groups = 0;
  boost::json::array rows;  // objects, in the groups' order
};

// Safe beside a server that writes. Throws an Error.
UsageReport read_usage(const std::filesystem::path& ledger, const UsageQuery& query);

// The tenants that have a row, of any date, in order. It reads the whole ledger.
std::vector<std::string> recorded_tenants(const std::filesystem::path& ledger);

}  // namespace ternd
