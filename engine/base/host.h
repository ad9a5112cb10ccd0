#pragma once

#include <cstdint>
#include <filesystem>

namespace ternd {

// Memory that this process can still take without swapping, within its cgroup's limit.
int64_t available_memory_bytes();

// All of the machine's memory, or its cgroup's limit if that is less.
int64_t total_memory_bytes();

// Physical cores that this process may run on, within its cgroup's quota.
int usable_cores();

// Whether this process runs in a container. `root` holds /proc and /run.
bool is_container(const std::filesystem::path& root);

}  // namespace ternd
