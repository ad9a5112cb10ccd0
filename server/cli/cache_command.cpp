#include "server/cli/commands.h"

#include <algorithm>
#include <boost/json/value.hpp>
#include <map>
#include <memory>

#include "engine/base/error.h"
#include "engine/base/json.h"
#include "engine/base/values.h"
#include "engine/disk/disk_folder.h"
#include "server/base/files.h"
#include "server/base/text_table.h"
#include "server/cli/setting_options.h"
#include "server/cli/tenant_name.h"

namespace ternd {
namespace {

struct CacheOptions {
  std::optional<std::string> tenant;
  bool clears = false;
  bool as_json = false;
};

struct DiskUse {
  int64_t pages = 0;
  int64_t bytes = 0;

  void add(const DiskUse& more) {
    pages += more.pages;
    bytes += more.bytes;
  }
};

using UseByTenantAndModel = std::map<std::pair<std::string, std::string>, DiskUse>;

std::vector<std::string> tenants_on(const std::vector<Shelf>& shelves) {
  std::vector<std::string> names;
  for (const Shelf& shelf : shelves) {
    if (shelf.label.page_bytes > 0) names.push_back(shelf.label.tenant);
  }
  return names;
}

// Nobody can tell whose a shelf without a label is, so it goes whenever anything is cleared.
std::vector<Shelf> chosen_shelves(const CacheOptions& options, const Config& config,
                                  const std::filesystem::path& folder) {
  std::vector<Shelf> shelves = list_shelves(folder);
  if (options.tenant)
    check_tenant_name(*options.tenant, tenants_on(shelves), config, "the disk tier");
  std::erase_if(shelves, [&](const Shelf& shelf) {
    if (shelf.label.page_bytes == 0) return !options.clears;
    return options.tenant && shelf.label.tenant != *options.tenant;
  });
  return shelves;
}

UseByTenantAndModel measure_shelves(const std::vector<Shelf>& shelves) {
  UseByTenantAndModel use;
  for (const Shelf& shelf : shelves) {
    if (shelf.label.page_bytes == 0) continue;
    int64_t pages = 0;
    visit_shelf(shelf, [&](const std::filesystem::path&, const std::optional<DiskKey>& key) {
      pages += key ? 1 : 0;
      return true;
    });
    use[{shelf.label.tenant, shelf.label.model}].add({pages, shelf.bytes(pages)});
  }
  return use;
}

void print_disk_use(const UseByTenantAndModel& use, const CacheOptions& options,
                    const std::filesystem::path& folder) {
  DiskUse all;
  boost::json::array entries;
  std::vector<std::vector<std::string>> rows{{"tenant", "model", "pages", "size"}};
  for (const auto& [names, part] : use) {
    all.add(part);
    entries.push_back(boost::json::object{{"tenant", names.first},
                                          {"model", names.second},
                                          {"pages", part.pages},
                                          {"bytes", part.bytes}});
    rows.push_back({printable(names.first), printable(names.second), std::to_string(part.pages),
                    format_size(part.bytes)});
  }
  if (options.as_json) {
    const boost::json::object report{{"folder", folder.string()},
                                     {"cleared", options.clears},
                                     {"bytes", all.bytes},
                                     {"entries", entries}};
    return fmt::print("{}\n", json_text(report));
  }
  if (!use.empty()) fmt::print("{}", aligned_table(rows, 2));
  fmt::print(fmt::runtime(options.clears ? "cleared {} from {}\n" : "{} in {}\n"),
             use.empty() ? "nothing" : format_size(all.bytes), printable(folder.string()));
}

// A missing folder is an error, lest someone who forgot --config believe that all is cleared.
void run_cache(const CacheOptions& options, const Config& config) try {
  if (config.cache_dir.empty()) fail("there is no home folder, so pass --cache-dir");
  check_service_access(config.cache_dir);
  const std::filesystem::path folder = disk_tier_folder(config.cache_dir);
  if (is_absent(folder)) {
    fail("there is no disk tier at {}; pass the server's --config or --cache-dir", folder.string());
  }
  const std::vector<Shelf> shelves = chosen_shelves(options, config, folder);
  const UseByTenantAndModel use = measure_shelves(shelves);
  if (options.clears) std::ranges::for_each(shelves, remove_shelf);
  print_disk_use(use, options, folder);
} catch (const std::filesystem::filesystem_error& error) {
  fail("{}", describe_failure(error));
}

}  // namespace

Command cache_command() {
  const auto options = std::make_shared<CacheOptions>();
  Command command{
      .name = "cache",
      .summary = "Show what the disk tier holds for each tenant and model, or clear it",
      .example =
          "ternd cache --config ternd.yaml\n"
          "ternd cache --clear --tenant alice",
      .options = {
          {"--tenant", "NAME", "Only this tenant",
           [options](const std::string& value) { options->tenant = value; }},
          {"--clear", "", "Remove what is shown, even while the server runs",
           [options](const std::string& value) { options->clears = parse_boolean(value); }},
          {"--json", "", "Report in JSON",
           [options](const std::string&) { options->as_json = true; }},
      }};
  const auto read_config =
      add_setting_options(command, {Section::kDownload}, ServiceData::kDiskTier);
  command.run = [options, read_config] { run_cache(*options, read_config()); };
  return command;
}

}  // namespace ternd
