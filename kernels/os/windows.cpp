#include <windows.h>

#include <cstdlib>
#include <new>

#include "kernels/os/os.h"

namespace ternd::os {

std::span<std::byte> map_memory(size_t bytes) {
  void* mapped = VirtualAlloc(nullptr, bytes, MEM_RESERVE, PAGE_NOACCESS);
  if (mapped == nullptr) throw std::bad_alloc();
  return {static_cast<std::byte*>(mapped), bytes};
}

void commit_memory(std::span<std::byte> part) {
  if (part.empty()) return;
  if (!VirtualAlloc(part.data(), part.size(), MEM_COMMIT, PAGE_READWRITE)) throw std::bad_alloc();
}

void unmap_memory(std::span<std::byte> mapping) { VirtualFree(mapping.data(), 0, MEM_RELEASE); }

// Windows' large pages take a privilege that no account has at first, and all their RAM at once.
void prefer_huge_pages(void* /*memory*/, size_t /*bytes*/) {}

void wait_for_change(std::atomic<uint32_t>& word, uint32_t old) {
  WaitOnAddress(&word, &old, sizeof old, INFINITE);
}

void wake_all(std::atomic<uint32_t>& word) { WakeByAddressAll(&word); }

bool set_environment_variable(const char* name, const char* value) {
  return _putenv_s(name, value) == 0;
}

// Only the loader can tell, which comes with a card's driver.
bool may_have_gpu(const std::filesystem::path& /*root*/) { return true; }

void* find_vulkan_entry() {
  // The current folder is not searched, since anybody's file may lie there.
  const HMODULE loader = LoadLibraryExW(L"vulkan-1.dll", nullptr, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS);
  if (loader == nullptr) return nullptr;
  return reinterpret_cast<void*>(GetProcAddress(loader, "vkGetInstanceProcAddr"));
}

}  // namespace ternd::os
