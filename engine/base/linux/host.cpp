#include "engine/base/host.h"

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

// Gives nothing for a missing file, or for a word such as "max".
std::optional<int64_t> read_number(const fs::path& path) {
  int64_t number = 0;
  if (std::ifstream(path) >> number) return number;
  return std::nullopt;
}

// Reads a file of "name number" lines.
std::optional<int64_t> read_field(const fs::path& path, std::string_view name) {
  std::ifstream file(path);
  std::string word;
  int64_t number = 0;
  while (file >> word) {
    if (word == name && file >> number) return number;
  }
  return std::nullopt;
}

bool lists(const std::string& controllers, const std::string& controller) {
  return (',' + controllers + ',').find(',' + controller + ',') != std::string::npos;
}

// This process's cgroups and those above them: any of them may set a limit. Version 2 has one tree,
// and version 1 a tree for each controller. In a container the tree's top is the container's own
// cgroup, and the folders below it may not exist.
std::vector<fs::path> cgroup_folders(const std::string& controller) {
  const fs::path top = "/sys/fs/cgroup";
  std::vector<fs::path> folders{top};
  std::ifstream file("/proc/self/cgroup");
  std::string id;
  std::string controllers;
  std::string path;
  while (std::getline(file, id, ':') && std::getline(file, controllers, ':') &&
         std::getline(file, path)) {
    if (!controllers.empty() && !lists(controllers, controller)) continue;
    folders.push_back(controllers.empty() ? top : top / controller);
    for (const fs::path& part : fs::path(path).relative_path()) {
      folders.push_back(folders.back() / part);
    }
  }
  return folders;
}

// Version 1 gives a huge number for no limit. Its statistics also have the limits that are set
// above a container's top.
std::optional<int64_t> memory_limit(const fs::path& folder) {
  if (const auto limit = read_number(folder / "memory.max")) return limit;
  if (const auto limit = read_field(folder / "memory.stat", "hierarchical_memory_limit")) {
    return limit;
  }
  return read_number(folder / "memory.limit_in_bytes");
}

// Cached file pages count against the limit too, but the kernel evicts them on demand.
int64_t memory_in_use(const fs::path& folder) {
  const fs::path statistics = folder / "memory.stat";
  return read_field(statistics, "anon").value_or(read_field(statistics, "total_rss").value_or(0));
}

// Version 2 writes "max" for no quota, and version 1 writes -1.
std::optional<int64_t> core_quota(const fs::path& folder) {
  int64_t quota = read_number(folder / "cpu.cfs_quota_us").value_or(0);
  int64_t period = read_number(folder / "cpu.cfs_period_us").value_or(0);
  std::ifstream(folder / "cpu.max") >> quota >> period;
  if (quota <= 0 || period <= 0) return std::nullopt;
  return quota / period;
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
  for (const fs::path& folder : cgroup_folders("memory")) {
    const auto limit = memory_limit(folder);
    if (limit) available = std::min(available, *limit - memory_in_use(folder));
  }
  return std::max<int64_t>(available, 0);
}

int64_t total_memory_bytes() {
  const auto kibibytes = read_field("/proc/meminfo", "MemTotal:");
  int64_t total = kibibytes ? *kibibytes * 1024 : sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  for (const fs::path& folder : cgroup_folders("memory")) {
    total = std::min(total, memory_limit(folder).value_or(total));
  }
  return total;
}

int usable_cores() {
  int64_t cores = physical_cores();
  for (const fs::path& folder : cgroup_folders("cpu")) {
    cores = std::min(cores, core_quota(folder).value_or(cores));
  }
  return static_cast<int>(std::max<int64_t>(cores, 1));
}

// Docker, Podman and systemd-nspawn leave a file, and Kubernetes a variable.
bool is_container(const fs::path& root) {
  std::error_code ignored;
  for (const char* file : {".dockerenv", "run/.containerenv", "run/systemd/container"}) {
    if (fs::exists(root / file, ignored)) return true;
  }
  std::ifstream variables(root / "proc/self/environ");
  for (std::string variable; std::getline(variables, variable, '\0');) {
    if (variable.starts_with("KUBERNETES_SERVICE_HOST=")) return true;
  }
  return false;
}

}  // namespace ternd
