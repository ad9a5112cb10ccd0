#include "server/version.h"

#include "commit.h"

namespace ternd {

std::string version_number() { return TERND_VERSION; }
std::string version_commit() { return TERND_COMMIT; }

std::string version_line() { return "ternd " TERND_VERSION " (" TERND_COMMIT "), back ends: cpu"; }

}  // namespace ternd
