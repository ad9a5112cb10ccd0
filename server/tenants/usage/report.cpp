#include "server/tenants/usage/report.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <limits>

#include "engine/base/values.h"
#include "server/tenants/usage/schema.h"

namespace ternd {
namespace {

namespace chrono = std::chrono;

struct ReportColumn {
  std::string_view name;
  std::string_view expression;
};

constexpr ReportColumn kGroupColumns[] = {
    {"tenant", "tenant"}, {"user", "user"},  {"key", "key_id"},
    {"model", "model"},   {"route", "path"}, {"day", "date(ended_at_ms / 1000, 'unixepoch')"},
};

constexpr ReportColumn kCountColumns[] = {
    {"prompt_tokens", "sum(prompt_tokens)"},
    {"cached_tokens", "sum(cached_tokens)"},
    {"completion_tokens", "sum(completion_tokens)"},
    {"reasoning_tokens", "sum(reasoning_tokens)"},
    {"charged_tokens", "sum(prompt_tokens - cached_tokens + completion_tokens)"},
};

const ReportColumn& group_column(std::string_view name) {
  const auto* found = std::ranges::find(kGroupColumns, name, &ReportColumn::name);
  if (found == std::end(kGroupColumns)) {
    fail("expected tenant, user, key, model, route or day, not '{}'", printable(name));
  }
  return *found;
}

}  // namespace

chrono::sys_days parse_day(const std::string& text) {
  const auto fits = [](unsigned char c, char form) {
    return form == '-' ? c == '-' : std::isdigit(c) != 0;
  };
  if (std::ranges::equal(text, std::string_view("YYYY-MM-DD"), fits)) {
    const chrono::year_month_day date =
        chrono::year(std::stoi(text)) / std::stoi(text.substr(5)) / std::stoi(text.substr(8));
    if (date.ok()) return date;
  }
  fail("expected a date as YYYY-MM-DD, not '{}'", printable(text));
}

int64_t start_ms(chrono::sys_days day) {
  return chrono::milliseconds(day.time_since_epoch()).count();
}

void UsageQuery::set(std::string_view name, const std::string& value) {
  if (name == "tenant") {
    tenant = value;
  } else if (name == "since") {
    first_day = parse_day(value);
  } else if (name == "until") {
    last_day = parse_day(value);
  } else if (name == "by") {
    for (const std::string_view word : split_list(value, ',')) {
      const std::string_view group = group_column(word).name;
      if (std::ranges::count(groups, group) == 0) groups.emplace_back(group);
    }
  } else {
    fail("the parameters are tenant, since, until and by");
  }
  if (first_day && last_day && *first_day > *last_day) fail("the period ends before it begins");
}

UsageReport read_usage(const std::filesystem::path& ledger, const UsageQuery& query) {
  Database database(ledger, Database::Mode::kRead);
  const int version = ledger_version(database);
  UsageReport report{.groups = query.groups.size()};
  std::vector<std::string> selected;
  const auto add = [&](const ReportColumn& column) {
    report.columns.emplace_back(column.name);
    selected.push_back(fmt::format(R"({} AS "{}")", column.expression, column.name));
  };
  for (const std::string& name : query.groups) add(group_column(name));
  add({"requests", version < 2 ? "count(*)" : "sum(request_count)"});
  for (const ReportColumn& column : kCountColumns) add(column);

  boost::json::array bounds{query.first_day ? start_ms(*query.first_day) : 0,
                            query.last_day ? start_ms(*query.last_day + chrono::days(1))
                                           : std::numeric_limits<int64_t>::max()};
  if (query.tenant) bounds.emplace_back(boost::json::string(*query.tenant));

  if (version == 0) return report;
  report.rows = database.query(
      fmt::format(R"(SELECT {0} FROM requests WHERE ended_at_ms >= ? AND ended_at_ms < ? {1}
                     GROUP BY "{2}" ORDER BY "{2}")",
                  fmt::join(selected, ", "), query.tenant ? "AND tenant = ?" : "",
                  fmt::format("{}", fmt::join(query.groups, R"(", ")"))),
      bounds);
  return report;
}

std::vector<std::string> recorded_tenants(const std::filesystem::path& ledger) {
  const UsageReport report = read_usage(ledger, {});
  std::vector<std::string> names;
  for (const boost::json::value& row : report.rows) {
    names.emplace_back(row.at("tenant").as_string());
  }
  return names;
}

}  // namespace ternd
