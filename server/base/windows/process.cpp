#include "server/base/process.h"

#include <malloc.h>
#include <winsock2.h>
// This header needs those above.
#include <timeapi.h>

#include <array>
#include <cstdlib>
#include <cstring>

#include "server/base/windows/console.h"

namespace ternd {

void prepare_process() {
  win32::set_up_console();
  timeBeginPeriod(1);  // or the shortest sleep takes 16 ms
  // Windows 11 would move a process with no window in front to its slowest cores.
  PROCESS_POWER_THROTTLING_STATE never{.Version = PROCESS_POWER_THROTTLING_CURRENT_VERSION,
                                       .ControlMask = PROCESS_POWER_THROTTLING_EXECUTION_SPEED};
  SetProcessInformation(GetCurrentProcess(), ProcessPowerThrottling, &never, sizeof never);
}

std::string host_name() {
  std::array<char, 256> name{};
  DWORD size = name.size();
  GetComputerNameExA(ComputerNameDnsHostname, name.data(), &size);
  return name.data();
}

std::vector<std::string> environment_names() {
  std::vector<std::string> names;
  for (char** entry = _environ; *entry != nullptr; ++entry) {
    names.emplace_back(*entry, std::strcspn(*entry, "="));
  }
  return names;
}

double seconds_since_boot() { return static_cast<double>(GetTickCount64()) * 1e-3; }

// Only memory limits a process's sockets.
int64_t raise_open_file_limit(int64_t wanted) { return wanted; }

// Here SO_REUSEADDR would let another program take the port, and a restart has no need of it.
void claim_port_alone(uintptr_t socket) {
  const BOOL on = TRUE;
  setsockopt(socket, SOL_SOCKET, SO_EXCLUSIVEADDRUSE, reinterpret_cast<const char*>(&on),
             sizeof on);
}

void release_free_memory() { _heapmin(); }

}  // namespace ternd
