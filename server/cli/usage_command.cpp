#include "server/cli/commands.h"

#include <spdlog/spdlog.h>

#include <memory>

#include "engine/base/error.h"
#include "server/cli/setting_options.h"
#include "server/cli/state_dir.h"
#include "server/cli/tenant_name.h"
#include "server/tenants/cluster/cluster_report.h"
#include "server/tenants/cluster/leftovers.h"
#include "server/tenants/cluster/roster.h"
#include "server/tenants/cluster/shipper.h"
#include "server/tenants/cluster/tables.h"
#include "server/tenants/usage/archive.h"
#include "server/tenants/usage/recovery.h"
#include "server/tenants/usage/report_forms.h"

namespace ternd {
namespace {

struct UsageOptions {
  UsageQuery query;
  bool is_filtered = false;
  bool as_json = false;
  bool as_csv = false;
  std::filesystem::path ledger;
  std::optional<std::chrono::sys_days> archive_before;
  std::filesystem::path archive;
  bool recovers = false;
  bool ships = false;
};

constexpr std::chrono::seconds kCommandPatience(600);  // for one statement

// Runs `work` with the cluster's database. `remedy` ends the message if that fails.
void use_cluster(const Config& config, std::string_view remedy,
                 const std::function<void(Postgres&)>& work) try {
  Postgres database(config.cluster, kCommandPatience);
  work(database);
} catch (const ClusterError& error) {
  fail("cannot use {}: {}; {}", without_password(config.cluster.database), error.what(), remedy);
}

void print_usage_of(const UsageOptions& options, const Config& config, std::string_view place,
                    const std::function<UsageReport(const UsageQuery&)>& read) {
  const UsageReport report = read(options.query);
  if (options.query.tenant && report.rows.empty()) {
    std::vector<std::string> recorded;
    const UsageReport all = read({});
    for (const auto& row : all.rows) recorded.emplace_back(row.at("tenant").as_string());
    check_tenant_name(*options.query.tenant, std::move(recorded), config, place);
  }
  if (!report.warning.empty()) spdlog::warn(report.warning);
  if (options.as_json) return fmt::print("{}\n", usage_as_json(report));
  fmt::print("{}", options.as_csv ? usage_as_csv(report) : usage_as_table(report));
}

void print_usage(const UsageOptions& options, const Config& config) {
  if (options.as_json && options.as_csv) fail("give --json or --csv, not both");
  if (options.query.scope && !options.ledger.empty()) fail("give --scope or --ledger, not both");
  const auto scope = options.query.scope_given(config.cluster.is_set() && options.ledger.empty());
  if (scope == UsageScope::kCluster) {
    return use_cluster(config, "--scope replica reports this replica's part", [&](Postgres& all) {
      print_usage_of(options, config, "the cluster", [&](const UsageQuery& query) {
        return read_cluster_usage(all, query, HostNames::kShown);
      });
    });
  }
  const std::filesystem::path ledger =
      options.ledger.empty() ? existing_ledger(config) : options.ledger;
  print_usage_of(options, config, "the ledger", [&](const UsageQuery& query) {
    UsageReport report = read_usage(ledger, query);
    report.scope = scope;
    return report;
  });
}

void ship_rows(const UsageOptions& options, const Config& config) {
  if (!config.cluster.is_set()) fail("--ship needs cluster.database, or --cluster-database");
  std::vector<std::filesystem::path> files{options.ledger};
  if (options.ledger.empty()) {
    files = find_leftovers(config.state_dir);
    files.push_back(existing_ledger(config));
  }
  use_cluster(config, "it is safe to run this again", [&](Postgres& database) {
    upgrade_cluster(database);
    int64_t rows = 0;
    for (const std::filesystem::path& file : files) rows += ship_file(database, file);
    if (options.ledger.empty()) settle_folder(database, config.state_dir);
    fmt::print("shipped {} row{} that the cluster did not have\n", rows, rows == 1 ? "" : "s");
  });
}

void archive_rows(const UsageOptions& options, const Config& config) {
  if (!options.archive_before || options.archive.empty()) {
    fail("--archive-before DATE and -o FILE go together");
  }
  const std::filesystem::path ledger = existing_ledger(config);
  // No server ships an archive, so its rows must not leave the ledger while the database is away.
  if (config.cluster.is_set()) use_cluster(config, "nothing was archived", upgrade_cluster);
  const int64_t requests =
      archive_usage(ledger, start_ms(*options.archive_before), options.archive);
  if (config.cluster.is_set()) {
    use_cluster(config, "run this again, so that the cluster has all of the archive's rows",
                [&](Postgres& database) { ship_file(database, options.archive); });
  }
  fmt::print("moved {} request{} to {}\n", requests, requests == 1 ? "" : "s",
             options.archive.string());
}

void recover_rows(const Config& config) {
  const std::filesystem::path ledger = existing_ledger(config);
  const std::optional<Recovery> recovery = recover_ledger(config.state_dir);
  if (!recovery) return fmt::print("{} is not damaged\n", ledger.string());
  fmt::print("{} now has the {} rows that could be read; the damaged file is kept as {}\n",
             ledger.string(), recovery->rows, recovery->damaged_file.string());
}

void run_usage(const UsageOptions& options, const Config& config) {
  const bool archives = options.archive_before || !options.archive.empty();
  const bool shapes_report = options.is_filtered || options.as_json || options.as_csv;
  const bool reports = shapes_report || !options.ledger.empty();
  if (options.ships && (archives || options.recovers || shapes_report)) {
    fail("--ship sends a whole ledger, and takes only --ledger and the settings");
  }
  if (options.ships) return ship_rows(options, config);
  if ((archives && options.recovers) || (reports && (archives || options.recovers))) {
    fail("--archive-before and --recover go neither with each other nor with a report's flags");
  }
  if (archives) return archive_rows(options, config);
  if (options.recovers) return recover_rows(config);
  print_usage(options, config);
}

}  // namespace

Command usage_command() {
  const auto options = std::make_shared<UsageOptions>();
  const auto filter = [options](const char* name) {
    return [options, name](const std::string& value) {
      options->query.set(name, value);
      options->is_filtered = true;
    };
  };
  Command command{
      .name = "usage",
      .summary = "Report each tenant's requests and tokens from the ledger",
      .example =
          "ternd usage --config ternd.yaml\n"
          "ternd usage --since 2026-01-01 --until 2026-01-31 --by user,day --csv\n"
          "ternd usage --archive-before 2026-01-01 -o usage-2025.db",
      .options = {
          {"--tenant", "NAME", "Only this tenant", filter("tenant")},
          {"--since", "DATE", "The first day, as YYYY-MM-DD in UTC", filter("since")},
          {"--until", "DATE", "The last day", filter("until")},
          {"--by", "LIST", "Split each tenant by any of user, key, model, route and day",
           filter("by")},
          {"--scope", "WHOSE", "With cluster.database: cluster (the default) or replica",
           filter("scope")},
          {"--json", "", "Report in JSON",
           [options](const std::string&) { options->as_json = true; }},
          {"--csv", "", "Report in CSV", [options](const std::string&) { options->as_csv = true; }},
          {"--ledger", "FILE", "Report from this file, such as an archive",
           [options](const std::string& value) { options->ledger = value; }},
          {"--archive-before", "DATE", "Move the rows of earlier days to the file that -o names",
           [options](const std::string& value) { options->archive_before = parse_day(value); }},
          {"-o,--output", "FILE", "The archive to make or to add to",
           [options](const std::string& value) { options->archive = value; }},
          {"--recover", "", "Replace a damaged ledger with the rows that can still be read",
           [options](const std::string&) { options->recovers = true; }},
          {"--ship", "", "Send the cluster's database the rows that it lacks, as of an archive",
           [options](const std::string&) { options->ships = true; }},
      }};
  const auto read_config = add_setting_options(command, {Section::kState}, ServiceData::kLedger);
  command.run = [options, read_config] { run_usage(*options, read_config()); };
  return command;
}

}  // namespace ternd
