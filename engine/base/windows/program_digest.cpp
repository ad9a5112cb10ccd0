#include "engine/base/program_digest.h"

#include <xxhash.h>

#include "engine/base/mapped_file.h"
#include "engine/base/windows/win32.h"

namespace ternd {

// The files are read, since the loader changes addresses even in an image's constant parts. Windows
// lets nobody write to a file that is loaded.
std::string program_digest() {
  // The program, mathematics, and the decoders of pictures whose formats leave some rounding open.
  constexpr const wchar_t* kComputingModules[] = {nullptr, L"ucrtbase.dll", L"jpeg8.dll",
                                                  L"libwebp.dll"};
  static const XXH64_hash_t digest = [&] {
    XXH64_hash_t sum = 0;
    for (const wchar_t* name : kComputingModules) {
      const HMODULE module = GetModuleHandleW(name);
      if (module == nullptr) continue;
      const MappedFile file(win32::module_path(module));
      sum = XXH3_64bits_withSeed(file.bytes().data(), file.bytes().size(), sum);
    }
    return sum;
  }();
  return fmt::format("{:016x}", digest);
}

}  // namespace ternd
