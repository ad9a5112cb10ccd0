#include "server/cli/state_dir.h"

#include <spdlog/spdlog.h>
#include <unistd.h>

#include <functional>

#include "engine/io/descriptor.h"
#include "server/tenants/accounts.h"
#include "server/usage/files.h"
#include "server/usage/schema.h"

namespace ternd {
namespace {

namespace fs = std::filesystem;

const fs::path& state_dir_of(const Config& config) {
  if (config.state_dir.empty()) fail("there is no home folder, so pass --state-dir");
  return config.state_dir;
}

void try_state_dir(const Config& config, const std::function<void(const fs::path&)>& use) {
  try {
    use(state_dir_of(config));
  } catch (const NewerLedger&) {
    throw;
  } catch (const Error& error) {
    if (config.choices.contains("server.state_dir")) fail("server.state_dir: {}", error.what());
    spdlog::warn("usage is not recorded, and a restart renews the daily budgets: {}", error.what());
  }
}

// What may not be looked at counts as present, so that using it reports the reason.
bool is_absent(const fs::path& path) {
  std::error_code error;
  return fs::status(path, error).type() == fs::file_type::not_found;
}

void check_writable(const fs::path& path) {
  if (access(path.c_str(), W_OK) != 0) fail_system_call("write to", path);
}

// SQLite opens a file that is damaged, or that it may not write, and fails only later.
void check_ledger_file(const fs::path& path) {
  spent_today(path, unix_seconds());
  check_writable(path);
}

}  // namespace

fs::path make_state_dir(const Config& config) {
  create_private_folder(state_dir_of(config));
  return config.state_dir;
}

std::unique_ptr<Ledger> open_ledger(const Config& config) {
  std::unique_ptr<Ledger> ledger;
  try_state_dir(config, [&](const fs::path& folder) {
    auto opened = std::make_unique<Ledger>(folder);
    check_ledger_file(opened->path());
    ledger = std::move(opened);
  });
  return ledger;
}

void check_ledger(const Config& config) {
  try_state_dir(config, [](const fs::path& folder) {
    fs::path nearest = fs::absolute(folder);
    while (is_absent(nearest)) nearest = nearest.parent_path();
    check_writable(nearest / "");  // with the slash, a plain file fails too
    if (const fs::path path = ledger_path(folder); !is_absent(path)) check_ledger_file(path);
  });
}

fs::path existing_ledger(const Config& config) {
  fs::path path = ledger_path(state_dir_of(config));
  if (is_absent(path)) {
    fail("there is no ledger at {}; pass the server's --config or --state-dir", path.string());
  }
  return path;
}

}  // namespace ternd
