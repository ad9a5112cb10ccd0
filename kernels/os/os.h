#pragma once

// All that the kernels ask of the operating system: memory, waits of threads, a library, and facts
// about the processor. Each system has one source file in this folder, which defines them all.

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>

namespace ternd::os {

inline constexpr size_t kHugePageBytes = size_t{2} << 20;

// Gives zeroed memory that takes RAM only where it is touched. Each part must be committed before
// that, which on Windows counts it against the machine's limit. Both throw std::bad_alloc.
std::span<std::byte> map_memory(size_t bytes);
void commit_memory(std::span<std::byte> part);
void unmap_memory(std::span<std::byte> mapping);

// A hint, which the system may ignore. The memory must start at a multiple of kHugePageBytes.
void prefer_huge_pages(void* memory, size_t bytes);

// Sleeps until `wake_all`, unless the word no longer holds `old`. It may also return for no reason.
void wait_for_change(std::atomic<uint32_t>& word, uint32_t old);
void wake_all(std::atomic<uint32_t>& word);

// Returns whether it succeeded. No other thread may be running.
bool set_environment_variable(const char* name, const char* value);

// False if the system's files show that it has no GPU. `root` holds Linux's /dev.
bool may_have_gpu(const std::filesystem::path& root);

// Opens the system's Vulkan loader for good, and gives its vkGetInstanceProcAddr, or else null.
void* find_vulkan_entry();

// Defined only on aarch64, where a program has to ask the system what its processor can do.
bool has_arm_dot_product();

}  // namespace ternd::os
