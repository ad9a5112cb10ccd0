#include "engine/base/program_digest.h"

#include <fmt/core.h>
#include <link.h>
#include <xxhash.h>

#include <algorithm>
#include <span>
#include <string_view>

namespace ternd {
namespace {

// Mathematics, and the decoders of pictures whose formats leave some rounding open.
constexpr std::string_view kComputingLibraries[] = {"/libm.so", "/libjpeg", "/libturbojpeg",
                                                    "/libwebp", "/liblcms", "/libvips"};

// The loaded image is read, since the file may have been replaced by an upgrade. The loader changes
// only writable segments.
int add_object_to_digest(dl_phdr_info* object, size_t /*size*/, void* digest) {
  const std::string_view name = object->dlpi_name;
  const auto is_named = [&](std::string_view part) { return name.find(part) != name.npos; };
  const bool is_program = name.empty();
  if (!is_program && std::ranges::none_of(kComputingLibraries, is_named)) return 0;
  auto& sum = *static_cast<XXH64_hash_t*>(digest);
  for (const ElfW(Phdr) & segment : std::span(object->dlpi_phdr, object->dlpi_phnum)) {
    if (segment.p_type != PT_LOAD || (segment.p_flags & (PF_R | PF_W)) != PF_R) continue;
    sum = XXH3_64bits_withSeed(reinterpret_cast<const void*>(object->dlpi_addr + segment.p_vaddr),
                               segment.p_filesz, sum);
  }
  return 0;
}

}  // namespace

std::string program_digest() {
  static const XXH64_hash_t digest = [] {
    XXH64_hash_t sum = 0;
    dl_iterate_phdr(add_object_to_digest, &sum);
    return sum;
  }();
  return fmt::format("{:016x}", digest);
}

}  // namespace ternd
