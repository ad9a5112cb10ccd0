#include "server/tenants/usage/report_forms.h"

#include <fmt/format.h>

#include <algorithm>
#include <boost/json/value.hpp>

#include "engine/base/json.h"
#include "engine/base/utf8.h"
#include "engine/base/values.h"
#include "server/base/text_table.h"

namespace ternd {
namespace {

using Cells = std::vector<std::string>;

// Gives the heading, and then each row.
std::vector<Cells> lines_of(const UsageReport& report) {
  std::vector<Cells> lines{report.columns};
  for (const boost::json::value& row : report.rows) {
    Cells& cells = lines.emplace_back();
    for (const std::string& column : report.columns) {
      const boost::json::value& cell = row.at(column);
      cells.push_back(cell.is_string() ? printable(cell.get_string()) : json_text(cell));
    }
  }
  return lines;
}

// Spreadsheets read a date or a time into text such as "march1", "2 sept" or "9am". `text` is in
// lower case.
bool is_worded_date(std::string text) {
  constexpr std::string_view kMonths[] = {"january",   "february", "march",    "april",
                                          "may",       "june",     "july",     "august",
                                          "september", "october",  "november", "december"};
  if (std::erase_if(text, [](char c) { return c >= '0' && c <= '9'; }) == 0) return false;
  std::erase_if(text,
                [](char c) { return std::string_view(" .,:/-").find(c) != std::string::npos; });
  const auto is_meant = [&](std::string_view month) { return month.starts_with(text); };
  return text == "am" || text == "pm" ||
         (text.size() >= 3 && std::ranges::any_of(kMonths, is_meant));
}

bool reads_as_text(std::string_view name) {
  const std::string text = lower_case(trim(name));
  if (text.empty()) return true;
  const bool is_formula = text.find_first_of("=+-@") == 0;
  const bool is_number = text.find_first_of("0123456789.($") == 0 &&
                         text.find_first_not_of("0123456789.,:/+-e%$() ") == std::string::npos;
  return !is_formula && !is_number && !is_worded_date(text) && text != "true" && text != "false";
}

// A name is always quoted, since some spreadsheets split at semicolons too.
std::string csv_name(std::string_view name) {
  std::string field = reads_as_text(name) ? "\"" : "\"'";
  for (const char c : name) field.append(c == '"' ? 2 : 1, c);
  return field + '"';
}

}  // namespace

std::string usage_as_table(const UsageReport& report) {
  return aligned_table(lines_of(report), report.groups);
}

std::string usage_as_json(const UsageReport& report) {
  boost::json::object list{{"object", "list"}};
  if (report.scope) list["scope"] = report.scope == UsageScope::kCluster ? "cluster" : "replica";
  if (!report.warning.empty()) list["warning"] = report.warning;
  list["data"] = report.rows;
  return json_text(list);
}

std::string usage_as_csv(const UsageReport& report) {
  std::string csv;
  for (Cells& cells : lines_of(report)) {
    const bool is_heading = csv.empty();
    for (size_t i = 0; i < report.groups && !is_heading; ++i) {
      if (report.columns[i] != "day") cells[i] = csv_name(cells[i]);
    }
    csv += fmt::format("{}\r\n", fmt::join(cells, ","));
  }
  // Without a byte-order mark, Excel takes UTF-8 for the local code page.
  const bool is_ascii = utf8_length(csv) == csv.size();
  return is_ascii ? csv : std::string(kByteOrderMark) + csv;
}

}  // namespace ternd
