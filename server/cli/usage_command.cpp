#include "server/cli/commands.h"

#include <memory>

#include "engine/base/error.h"
#include "server/cli/setting_options.h"
#include "server/cli/state_dir.h"
#include "server/cli/tenant_name.h"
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
};

void print_usage(const UsageOptions& options, const Config& config) {
  if (options.as_json && options.as_csv) fail("give --json or --csv, not both");
  const std::filesystem::path ledger =
      options.ledger.empty() ? existing_ledger(config) : options.ledger;
  const UsageReport report = read_usage(ledger, options.query);
  if (options.query.tenant && report.rows.empty()) {
    check_tenant_name(*options.query.tenant, recorded_tenants(ledger), config, "the ledger");
  }
  if (options.as_json) return fmt::print("{}\n", usage_as_json(report));
  fmt::print("{}", options.as_csv ? usage_as_csv(report) : usage_as_table(report));
}

void archive_rows(const UsageOptions& options, const Config& config) {
  if (!options.archive_before || options.archive.empty()) {
    fail("--archive-before DATE and -o FILE go together");
  }
  const int64_t requests =
      archive_usage(existing_ledger(config), start_ms(*options.archive_before), options.archive);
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
  const bool reports =
      options.is_filtered || options.as_json || options.as_csv || !options.ledger.empty();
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
      }};
  const auto read_config = add_setting_options(command, {Section::kState});
  command.run = [options, read_config] { run_usage(*options, read_config()); };
  return command;
}

}  // namespace ternd
