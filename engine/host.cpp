#include "engine/host.h"

#include <fmt/core.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace ternd {
namespace {

namespace fs = std::filesystem;

// Nothing for a missing file, or for a word such as "max".
std::optional<int64_t> read_number(const fs::path& path) {
  int64_t number = 0;
  if (std::ifstream(path) >> number) return number;
  return std::nullopt;
}

// From a file of "name number" lines.
std::optional<int64_t> read_field(const fs::path& path, std::string_view name) {
  std::ifstream file(path);
  std::string word;
  int64_t number = 0;
  while (file >> word) {
    if (word == name && file >> number) return number;
  }
  return std::nullopt;
}

// This process's cgroup (version 2) and those above it: any of them may set a limit.
std::vector<fs::path> cgroup_folders() {
  std::vector<fs::path> folders{"/sys/fs/cgroup"};
  std::ifstream file("/proc/self/cgroup");
  for (std::string line; std::getline(file, line);) {
    if (!line.starts_with("0::/")) continue;
    for (const fs::path& part : fs::path(line.substr(4))) folders.push_back(folders.back() / part);
  }
  return folders;
}

int physical_cores() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) {
    return static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN));
  }
  std::set<int64_t> first_siblings;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (!CPU_ISSET(cpu, &allowed)) continue;
    const auto path =
        fmt::format("/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu);
    first_siblings.insert(read_number(path).value_or(cpu));
  }
  return static_cast<int>(first_siblings.size());
}

}  // namespace

int64_t available_memory_bytes() {
  const auto kibibytes = read_field("/proc/meminfo", "MemAvailable:");
  int64_t available =
      kibibytes ? *kibibytes * 1024 : sysconf(_SC_AVPHYS_PAGES) * sysconf(_SC_PAGESIZE);
  for (const fs::path& folder : cgroup_folders()) {
    const auto limit = read_number(folder / "memory.max");
    if (!limit) continue;
    // Cached file pages count as in use, but give way.
    const int64_t in_use = read_field(folder / "memory.stat", "anon").value_or(0);
    available = std::min(available, *limit - in_use);
  }
  return std::max<int64_t>(available, 0);
}

int64_t total_memory_bytes() {
  const auto kibibytes = read_field("/proc/meminfo", "MemTotal:");
  int64_t total = kibibytes ? *kibibytes * 1024 : sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  for (const fs::path& folder : cgroup_folders()) {
    total = std::min(total, read_number(folder / "memory.max").value_or(total));
  }
  return total;
}

int usable_cores() {
  int64_t cores = physical_cores();
  for (const fs::path& folder : cgroup_folders()) {
    int64_t quota = 0;
    int64_t period = 0;
    if (std::ifstream(folder / "cpu.max") >> quota >> period && period > 0) {
      cores = std::min(cores, quota / period);
    }
  }
  return static_cast<int>(std::max<int64_t>(cores, 1));
}

}  // namespace ternd
