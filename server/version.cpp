#include "server/version.h"

namespace ternd {

std::string version_line() { return "ternd " TERND_VERSION " (" TERND_COMMIT "), back ends: cpu"; }

}  // namespace ternd
