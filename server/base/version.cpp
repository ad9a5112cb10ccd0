#include "server/base/version.h"

#include "commit.h"
#include "kernels/drivers/drivers.h"

namespace ternd {

std::string version_number() { return TERND_VERSION; }
std::string version_commit() { return TERND_COMMIT; }

std::string version_line() {
  std::string built;
  for (const Driver& driver : drivers()) {
    if (!driver.is_built()) continue;
    built.append(built.empty() ? "" : ", ").append(driver.name);
    if (!driver.targets.empty()) built += " (" + driver.targets + ")";
  }
  return "ternd " TERND_VERSION " (" TERND_COMMIT "), back ends: " + built;
}

}  // namespace ternd
