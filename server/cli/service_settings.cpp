#include "server/cli/service_settings.h"

#include "engine/base/error.h"
#include "engine/base/values.h"
#include "engine/disk/disk_folder.h"
#include "server/base/files.h"
#include "server/base/service_folders.h"
#include "server/tenants/usage/schema.h"

namespace ternd {
namespace {

namespace fs = std::filesystem;

bool is_closed_folder(const fs::path& folder) {
  std::error_code error;
  const fs::directory_iterator first(folder, error);
  return error == std::errc::permission_denied;
}

bool names_state_dir(const Config& config) {
  return config.choices.contains("server.state_dir") || environment_variable("STATE_DIRECTORY");
}

bool names_cache_dir(const Config& config) {
  return config.choices.contains("model.cache_dir") || environment_variable("CACHE_DIRECTORY");
}

Config with_service_folders(Config config, const ServiceFolders& service) {
  if (!names_state_dir(config)) config.state_dir = service.state;
  if (!names_cache_dir(config)) config.cache_dir = service.cache;
  return config;
}

}  // namespace

Config merge_config_or_services(const std::vector<Assignment>& flags, fs::path file,
                                Purpose purpose, ServiceData wanted) {
  if (file.empty()) file = environment_variable("TERND_CONFIG").value_or("");
  Config own = merge_config(flags, file, purpose);
  if (wanted == ServiceData::kNone) return own;
  const ServiceFolders service = service_folders();
  std::error_code ignored;
  const bool has_its_file = fs::equivalent(file, service.settings_file, ignored);
  // systemd makes the state folder at the service's first start.
  if (is_absent(service.state) || (!file.empty() && !has_its_file)) return own;
  const bool is_closed = is_closed_folder(service.state);
  if (has_its_file && !is_closed) return with_service_folders(std::move(own), service);
  if (wanted == ServiceData::kWithItsSettings) return own;

  const bool wants_ledger = wanted == ServiceData::kLedger;
  if (wants_ledger ? names_state_dir(own) : names_cache_dir(own)) return own;
  const fs::path data = wants_ledger ? ledger_path(own.state_dir) : disk_tier_folder(own.cache_dir);
  if (data.is_absolute() && !is_absent(data)) {
    own.notes.push_back(fmt::format(
        "{} is this user's own; for the service's, pass --config {} as {}",
        printable(data.string()), service.settings_file.string(), administrator_name()));
    return own;
  }
  if (!is_closed && !is_absent(service.settings_file)) {
    own = merge_config(flags, service.settings_file, purpose);
  }
  return with_service_folders(std::move(own), service);
}

void check_service_access(const fs::path& folder) {
  const ServiceFolders service = service_folders();
  if ((folder == service.state || folder == service.cache) && is_closed_folder(folder)) {
    fail("{} is the service's, and closed to other users; run this as {}", folder.string(),
         administrator_name());
  }
}

}  // namespace ternd
