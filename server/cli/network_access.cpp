#include "server/cli/network_access.h"

#include <fcntl.h>
#include <spdlog/spdlog.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "engine/base/descriptor.h"
#include "engine/base/values.h"
#include "server/cli/state_dir.h"
#include "server/config/api_keys.h"
#include "server/tenants/keys.h"

namespace ternd {
namespace {

// An empty file is one that could not be filled, so it is tried again.
void make_key_file(const std::filesystem::path& path) {
  constexpr mode_t kOwnerOnly = 0600;
  const Descriptor file(open(path.c_str(), O_CREAT | O_WRONLY | O_CLOEXEC, kOwnerOnly));
  if (!file.is_open()) fail_system_call("create", path);
  struct stat status {};
  // Two servers may start at once on one folder.
  if (flock(file.get(), LOCK_EX) != 0 || fstat(file.get(), &status) != 0) {
    fail_system_call("lock", path);
  }
  if (status.st_size > 0) return;
  const std::string line = generate_key(kDefaultTenant) + '\n';
  if (fchmod(file.get(), kOwnerOnly) == 0 &&
      write(file.get(), line.data(), line.size()) == std::ssize(line) && fsync(file.get()) == 0) {
    return;
  }
  const int reason = errno;
  unlink(path.c_str());  // the start of a key would be a key that is easy to guess
  errno = reason;
  fail_system_call("write", path);
}

}  // namespace

void settle_network_access(const Config& config, Directory& directory) {
  if (config.server.is_open) {
    directory.open_to_other_machines();
    spdlog::warn("access: anyone who can reach the port may use the model (server.open)");
    return;
  }
  try {
    const std::filesystem::path path =
        std::filesystem::absolute(make_state_dir(config) / "api-key");
    std::error_code absent;
    if (std::filesystem::file_size(path, absent) == 0 || absent) make_key_file(path);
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
