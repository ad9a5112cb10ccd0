#include "server/base/version.h"

#include "commit.h"
#include "kernels/cuda/cuda_backend.h"

namespace ternd {

std::string version_number() { return TERND_VERSION; }
std::string version_commit() { return TERND_COMMIT; }

std::string version_line() {
  const std::string targets = cuda::built_for();
  return "ternd " TERND_VERSION " (" TERND_COMMIT "), back ends: cpu" +
         (targets.empty() ? "" : ", cuda (" + targets + ")");
}

}  // namespace ternd
