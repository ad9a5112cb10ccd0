#include "server/tenants/cluster/leftovers.h"

#include "engine/base/atomic_file.h"
#include "server/tenants/usage/schema.h"

namespace ternd {

void keep_leftovers(Database& moved, const std::optional<LedgerRow>& last_shipped) {
  const int64_t after = last_shipped && ledger_holds(moved, *last_shipped) ? last_shipped->id : 0;
  if (moved.number("SELECT max(id) FROM requests") <= after) return;
  const std::filesystem::path path = name_beside(moved.path(), "unshipped");
  const std::filesystem::path unfinished = absolute(with_suffix(path, ".new"));
  std::filesystem::remove(unfinished);
  {
    Database empty(unfinished, Database::Mode::kCreateSingleFile);
    upgrade_ledger(empty);
  }
  moved.query("ATTACH ? AS kept", {boost::json::string(unfinished.string())});
  moved.execute(fmt::format(
      "INSERT INTO kept.requests (id, {0}) SELECT id, {0} FROM main.requests WHERE id > {1};"
      "DETACH kept",
      kRecordColumns, after));
  publish_file(unfinished, path);
}

std::vector<std::filesystem::path> find_leftovers(const std::filesystem::path& state_dir) {
  std::vector<std::filesystem::path> paths;
  std::error_code ignored;  // a folder that is gone has none
  for (const auto& entry : std::filesystem::directory_iterator(state_dir, ignored)) {
    const std::filesystem::path name = entry.path().filename();
    if (name.extension() == ".db" && name.string().starts_with("usage.unshipped-")) {
      paths.push_back(entry.path());
    }
  }
  return paths;
}

}  // namespace ternd
