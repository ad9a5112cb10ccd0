#include "server/version.h"

#include "commit.h"

namespace ternd {

std::string version_line() { return "ternd " TERND_VERSION " (" TERND_COMMIT "), back ends: cpu"; }

}  // namespace ternd
