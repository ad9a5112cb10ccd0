#include <dlfcn.h>
#include <linux/futex.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>
#include <cstdlib>
#include <new>

#include "kernels/os/os.h"

namespace ternd::os {

std::span<std::byte> map_memory(size_t bytes) {
  void* mapped = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapped == MAP_FAILED) throw std::bad_alloc();
  return {static_cast<std::byte*>(mapped), bytes};
}

void commit_memory(std::span<std::byte> /*part*/) {}

void unmap_memory(std::span<std::byte> mapping) { munmap(mapping.data(), mapping.size()); }

void prefer_huge_pages(void* memory, size_t bytes) { madvise(memory, bytes, MADV_HUGEPAGE); }

void wait_for_change(std::atomic<uint32_t>& word, uint32_t old) {
  syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, old, nullptr, nullptr, 0);
}

void wake_all(std::atomic<uint32_t>& word) {
  syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, INT_MAX, nullptr, nullptr, 0);
}

bool set_environment_variable(const char* name, const char* value) {
  return setenv(name, value, 1) == 0;
}

bool may_have_gpu(const std::filesystem::path& root) {
  std::error_code ignored;
  for (const auto& file : std::filesystem::directory_iterator(root / "dev/dri", ignored)) {
    if (file.path().filename().string().starts_with("renderD")) return true;
  }
  return false;
}

void* find_vulkan_entry() {
  void* loader = dlopen("libvulkan.so.1", RTLD_NOW | RTLD_LOCAL);
  return loader != nullptr ? dlsym(loader, "vkGetInstanceProcAddr") : nullptr;
}

#ifdef __aarch64__
bool has_arm_dot_product() { return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0; }
#endif

}  // namespace ternd::os
