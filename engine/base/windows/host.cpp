#include "engine/base/host.h"

#include <windows.h>

#include <algorithm>
#include <vector>

namespace ternd {
namespace {

MEMORYSTATUSEX memory_status() {
  MEMORYSTATUSEX status{.dwLength = sizeof status};
  GlobalMemoryStatusEx(&status);
  return status;
}

}  // namespace

// Windows promises no more memory than it has, counting its page file, even where none is touched.
int64_t available_memory_bytes() {
  const MEMORYSTATUSEX status = memory_status();
  return static_cast<int64_t>(std::min(status.ullAvailPhys, status.ullAvailPageFile));
}

int64_t total_memory_bytes() { return static_cast<int64_t>(memory_status().ullTotalPhys); }

// Windows 10 keeps a process within one group of up to 64 processors.
int usable_cores() {
  GROUP_AFFINITY allowed{};
  GetThreadGroupAffinity(GetCurrentThread(), &allowed);
  using Entry = SYSTEM_LOGICAL_PROCESSOR_INFORMATION_EX;
  DWORD bytes = 0;
  GetLogicalProcessorInformationEx(RelationProcessorCore, nullptr, &bytes);
  std::vector<std::byte> entries(bytes + sizeof(Entry));
  const auto entry_at = [&](DWORD offset) { return reinterpret_cast<Entry*>(&entries[offset]); };
  if (!GetLogicalProcessorInformationEx(RelationProcessorCore, entry_at(0), &bytes)) return 1;
  int cores = 0;
  for (DWORD offset = 0; offset < bytes; offset += entry_at(offset)->Size) {
    const GROUP_AFFINITY& core = entry_at(offset)->Processor.GroupMask[0];
    if (core.Group == allowed.Group && (core.Mask & allowed.Mask) != 0) ++cores;
  }
  return std::max(cores, 1);
}

bool is_container(const std::filesystem::path& /*root*/) { return false; }

}  // namespace ternd
