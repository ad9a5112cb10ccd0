#include "server/cli/state_dir.h"

#include <spdlog/spdlog.h>

#include <functional>

#include "server/base/files.h"
#include "server/cli/service_settings.h"
#include "server/tenants/usage/schema.h"

namespace ternd {
namespace {

namespace fs = std::filesystem;

const fs::path& state_dir_of(const Config& config) {
  if (config.state_dir.empty()) fail("there is no home folder, so pass --state-dir");
  return config.state_dir;
}

void try_state_dir(const Config& config, const std::function<void(const fs::path&)>& use) {
  std::string fault;  // the cause, and what to do about it
  try {
    return use(state_dir_of(config));
  } catch (const NewerLedger&) {
    throw;
  } catch (const DamagedDatabase& error) {
    fault = fmt::format("{}; `ternd usage --recover --state-dir {}` saves what can be read",
                        error.what(), config.state_dir.string());
  } catch (const Error& error) {
    fault = error.what();
    if (!config.state_dir.empty())
      fault += "; put that right, or give another folder with --state-dir";
  }
  if (config.choices.contains("server.state_dir")) fail("server.state_dir: {}", fault);
  if (!config.tenants.empty()) fail("tenants need the usage ledger: {}", fault);
  if (config.cluster.is_set()) fail("cluster.database needs the usage ledger: {}", fault);
  spdlog::warn("usage is not recorded: {}", fault);
}

}  // namespace

fs::path make_state_dir(const Config& config) {
  create_private_folder(state_dir_of(config));
  return config.state_dir;
}

std::unique_ptr<Ledger> open_ledger(const Config& config) {
  std::unique_ptr<Ledger> ledger;
  try_state_dir(config, [&](const fs::path& folder) { ledger = std::make_unique<Ledger>(folder); });
  return ledger;
}

void check_ledger(const Config& config) {
  try_state_dir(config, [](const fs::path& folder) {
    fs::path nearest = fs::absolute(folder);
    while (is_absent(nearest)) nearest = nearest.parent_path();
    check_writable(nearest / "");  // with the slash, a plain file fails too
    inspect_ledger(folder);
    if (const fs::path path = ledger_path(folder); !is_absent(path)) check_writable(path);
  });
}

fs::path existing_ledger(const Config& config) {
  check_service_access(config.state_dir);
  fs::path path = ledger_path(state_dir_of(config));
  if (is_absent(path)) {
    fail("there is no ledger at {}; pass the server's --config or --state-dir", path.string());
  }
  return path;
}

}  // namespace ternd
