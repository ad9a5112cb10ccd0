#include "server/tenants/usage/report.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <limits>

#include "engine/base/values.h"
#include "server/tenants/usage/record.h"
#include "server/tenants/usage/schema.h"

namespace ternd {
namespace {

namespace chrono = std::chrono;

struct ReportColumn {
  std::string_view name;
  std::string_view expression;  // empty if the source gives it
};

constexpr ReportColumn kGroupColumns[] = {
    {"tenant", "tenant"}, {"user", ""},      {"key", "key_id"},
    {"model", "model"},   {"route", "path"}, {"day", ""},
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
  } else if (name == "scope") {
    if (value != "cluster" && value != "replica") {
      fail("expected cluster or replica, not '{}'", printable(value));
    }
    scope = value == "cluster" ? UsageScope::kCluster : UsageScope::kReplica;
  } else {
    fail("the parameters are tenant, since, until, by and scope");
  }
  if (first_day && last_day && *first_day > *last_day) fail("the period ends before it begins");
}

int64_t UsageQuery::end_ms() const {
  return last_day ? start_ms(*last_day + chrono::days(1)) : std::numeric_limits<int64_t>::max();
}

std::optional<UsageScope> UsageQuery::scope_given(bool has_cluster) const {
  if (has_cluster) return scope.value_or(UsageScope::kCluster);
  if (scope == UsageScope::kCluster) fail("there is no cluster without cluster.database");
  return std::nullopt;
}

UsageReport total_usage(const UsageSource& source, const UsageQuery& query) {
  UsageReport report{.groups = query.groups.size()};
  std::vector<std::string> selected;
  std::vector<size_t> positions;
  const auto add = [&](const ReportColumn& column) {
    report.columns.emplace_back(column.name);
    selected.push_back(fmt::format(R"({} AS "{}")", column.expression, column.name));
  };
  for (const std::string& name : query.groups) {
    ReportColumn column = group_column(name);
    if (column.expression.empty()) column.expression = name == "day" ? source.day : source.user;
    add(column);
    positions.push_back(selected.size());
  }
  add({"requests", source.requests});
  for (const ReportColumn& column : kCountColumns) add(column);

  boost::json::array bounds{query.first_day ? start_ms(*query.first_day) : 0, query.end_ms()};
  if (query.tenant) bounds.emplace_back(boost::json::string(*query.tenant));
  const std::string groups = fmt::format("{}", fmt::join(positions, ", "));
  report.rows = source.query(
      fmt::format("SELECT {0} FROM {1} WHERE ended_at_ms >= $1 AND ended_at_ms < $2 {2} "
                  "GROUP BY {3} ORDER BY {3}",
                  fmt::join(selected, ", "), source.table, query.tenant ? "AND tenant = $3" : "",
                  groups),
      bounds);
  for (boost::json::value& row : report.rows) {
    for (const std::string& name : query.groups) {
      if (auto* text = row.at(name).if_string()) *text = plain_text(*text);
    }
  }
  return report;
}

UsageReport read_usage(const std::filesystem::path& ledger, const UsageQuery& query) {
  Database database(ledger, Database::Mode::kRead);
  const int version = ledger_version(database);
  const auto run = [&](const std::string& statement, const boost::json::array& values) {
    return version == 0 ? boost::json::array() : database.query(statement, values);
  };
  return total_usage({.table = "requests",
                      .user = "user",
                      .day = "date(ended_at_ms / 1000, 'unixepoch')",
                      .requests = version < 2 ? "count(*)" : "sum(request_count)",
                      .query = run},
                     query);
}

}  // namespace ternd
