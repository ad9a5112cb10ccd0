#include "server/cli/network_access.h"

#include <spdlog/spdlog.h>

#include "engine/base/values.h"
#include "server/base/files.h"
#include "server/cli/state_dir.h"
#include "server/config/api_keys.h"
#include "server/tenants/keys.h"

namespace ternd {

void settle_network_access(const Config& config, Directory& directory) {
  if (config.server.is_open) {
    directory.open_to_other_machines();
    spdlog::warn("access: anyone who can reach the port may use the model (server.open)");
    return;
  }
  try {
    const std::filesystem::path path =
        std::filesystem::absolute(make_state_dir(config) / "api-key");
    write_secret_once(path, generate_key(kDefaultTenant) + '\n');
    directory.admit_other_machines(read_key_file(path));
    spdlog::info(
        "access: clients on loopback need no key; others need the one that this shows: cat {}",
        path.string());
  } catch (const std::exception& error) {
    spdlog::error(
        "access: only loopback is served, since there is no key for other clients: {}; "
        "repair that, or pass --api-key-file or --open",
        printable(error.what()));
  }
}

}  // namespace ternd
