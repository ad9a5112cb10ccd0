#include "tests/emulator/kernels.h"

#include <cxxabi.h>
#include <fcntl.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <string_view>

#include "kernels/check.h"
#include "tests/emulator/device.h"

namespace ternd::emulator {
namespace {

// These are simt.h's tags, as the compiler mangles them.
constexpr std::string_view kKernelTag = "B6kernel";
constexpr std::string_view kSharedTag = "B6shared";

bool has_tag(std::string_view name, std::string_view tag) { return name.find(tag) != name.npos; }

template <typename Visit>
void for_each_symbol(Visit visit) {
  const int file = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
  const auto size = static_cast<size_t>(lseek(file, 0, SEEK_END));
  auto* image = static_cast<char*>(mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file, 0));
  TERND_CHECK(image != MAP_FAILED);
  close(file);
  const auto& header = *reinterpret_cast<const Elf64_Ehdr*>(image);
  const std::span sections(reinterpret_cast<const Elf64_Shdr*>(image + header.e_shoff),
                           header.e_shnum);
  for (const Elf64_Shdr& section : sections) {
    if (section.sh_type != SHT_SYMTAB) continue;
    const char* names = image + sections[section.sh_link].sh_offset;
    const std::span symbols(reinterpret_cast<const Elf64_Sym*>(image + section.sh_offset),
                            section.sh_size / sizeof(Elf64_Sym));
    for (const Elf64_Sym& symbol : symbols) visit(symbol, std::string_view(names + symbol.st_name));
  }
  munmap(image, size);
}

uintptr_t load_address() {
  uintptr_t address = 0;
  const auto take_first = [](dl_phdr_info* object, size_t, void* result) {
    *static_cast<uintptr_t*>(result) = object->dlpi_addr;
    return 1;
  };
  dl_iterate_phdr(take_first, &address);
  return address;
}

// Bounds are whole warps, so a few more NOPs that align the function do not matter. Only x86's are
// known.
int launch_bound(const void* function) {
  constexpr uint8_t kNop = 0x90;
  int count = 0;
  while (static_cast<const uint8_t*>(function)[-1 - count] == kNop) ++count;
  return count < kLanes ? kMostThreads : count / kLanes * kLanes;
}

std::string readable(const std::string& mangled) {
  const std::unique_ptr<char, void (*)(void*)> text(
      abi::__cxa_demangle(mangled.c_str(), nullptr, nullptr, nullptr), std::free);
  std::string name = text ? text.get() : mangled;
  for (const std::string_view noise :
       {"void ", "ternd::cuda::", "(anonymous namespace)::", "[abi:kernel]"}) {
    for (size_t at = 0; (at = name.find(noise)) != name.npos;) name.erase(at, noise.size());
  }
  return name;
}

}  // namespace

Kernels::Kernels() {
  const uintptr_t base = load_address();
  std::string_view file;
  for_each_symbol([&](const Elf64_Sym& symbol, std::string_view name) {
    const int type = ELF64_ST_TYPE(symbol.st_info);
    if (type == STT_FILE) file = name;
    const bool is_kernel = type == STT_FUNC && has_tag(name, kKernelTag);
    const bool is_shared =
        name.starts_with("_ZZ") && type == STT_OBJECT && has_tag(name, kSharedTag);
    if (!is_kernel && !is_shared) return;
    (is_kernel ? functions_ : shared_variables_)
        .push_back({std::string(name),
                    std::string(ELF64_ST_BIND(symbol.st_info) == STB_LOCAL ? file : ""),
                    {reinterpret_cast<std::byte*>(base + symbol.st_value), symbol.st_size}});
  });
}

void Kernels::add(const void* function, Invoker invoke, size_t parameter_bytes) {
  if (kernels_.contains(function)) return;
  const auto symbol = std::find_if(functions_.begin(), functions_.end(), [&](const Symbol& each) {
    return each.bytes.data() == function;
  });
  TERND_CHECK(symbol != functions_.end());  // the program must not be stripped
  Kernel kernel{function, invoke, parameter_bytes, readable(symbol->name), launch_bound(function)};
  const std::string scope = "_ZZ" + symbol->name.substr(2) + "E";
  for (const Symbol& variable : shared_variables_) {
    const bool is_own = variable.name.starts_with(scope) && variable.file == symbol->file;
    if (is_own) kernel.static_shared_bytes += variable.bytes.size();
    if (is_own || !has_tag(variable.name, kKernelTag)) {
      kernel.shared_variables.push_back(variable.bytes);
    }
  }
  kernel.dynamic_shared_limits.fill(kSharedBytesUnasked -
                                    std::min(kSharedBytesUnasked, kernel.static_shared_bytes));
  kernels_.emplace(function, std::move(kernel));
}

Kernel* Kernels::find(const void* function) {
  const auto found = kernels_.find(function);
  return found == kernels_.end() ? nullptr : &found->second;
}

void register_kernel(const void* function, Invoker invoke, size_t parameter_bytes) {
  const std::lock_guard lock(device().mutex);
  device().kernels.add(function, invoke, parameter_bytes);
}

}  // namespace ternd::emulator
