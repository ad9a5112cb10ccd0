#include "server/base/process.h"

#include <sys/resource.h>

#include <algorithm>

#include "server/http/limits.h"

namespace ternd::http {

int make_room_for_connections(int connections) {
  // The metrics port, the ledger, the model's files and the GPU's driver.
  constexpr rlim_t kOtherFiles = 384;
  constexpr rlim_t kReserved = kSurplusConnections + kOtherFiles;
  const rlim_t wanted = connections + kReserved;
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  const rlimit raised{std::clamp(wanted, files.rlim_cur, files.rlim_max), files.rlim_max};
  const rlim_t allowed = setrlimit(RLIMIT_NOFILE, &raised) == 0 ? raised.rlim_cur : files.rlim_cur;
  if (allowed >= wanted) return connections;
  return std::min(connections, static_cast<int>(allowed - std::min(kReserved, allowed / 2)));
}

}  // namespace ternd::http
