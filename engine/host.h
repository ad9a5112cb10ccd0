#pragma once

#include <cstdint>

namespace ternd {

// Memory that this process can still take without swapping, within its cgroup's limit.
int64_t available_memory_bytes();

// Physical cores that this process may run on, within its cgroup's quota.
int usable_cores();

}  // namespace ternd
