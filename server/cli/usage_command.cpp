#include "server/cli/usage_command.h"

#include <memory>

#include "engine/error.h"
#include "server/cli/setting_options.h"
#include "server/cli/state_dir.h"
#include "server/usage/report_forms.h"

namespace ternd {
namespace {

struct UsageOptions {
  UsageQuery query;
  bool as_json = false;
  bool as_csv = false;
};

void print_usage(const UsageOptions& options, const Config& config) {
  if (options.as_json && options.as_csv) fail("give --json or --csv, not both");
  const UsageReport report = read_usage(existing_ledger(config), options.query);
  if (options.as_json) return fmt::print("{}\n", usage_as_json(report));
  fmt::print("{}", options.as_csv ? usage_as_csv(report) : usage_as_table(report));
}

}  // namespace

Command usage_command() {
  const auto options = std::make_shared<UsageOptions>();
  const auto filter = [options](const char* name) {
    return [options, name](const std::string& value) { options->query.set(name, value); };
  };
  Command command{
      .name = "usage",
      .summary = "Report each tenant's requests and tokens from the ledger",
      .example =
          "ternd usage --config ternd.yaml\n"
          "ternd usage --since 2026-01-01 --until 2026-01-31 --by user,day --csv",
      .options = {
          {"--tenant", "NAME", "Only this tenant", filter("tenant")},
          {"--since", "DATE", "The first day, as YYYY-MM-DD in UTC", filter("since")},
          {"--until", "DATE", "The last day", filter("until")},
          {"--by", "LIST", "Split each tenant by any of user, key, model and day", filter("by")},
          {"--json", "", "Report in JSON",
           [options](const std::string&) { options->as_json = true; }},
          {"--csv", "", "Report in CSV", [options](const std::string&) { options->as_csv = true; }},
      }};
  const auto read_config = add_setting_options(command, {Section::kState});
  command.run = [options, read_config] { print_usage(*options, read_config()); };
  return command;
}

}  // namespace ternd
