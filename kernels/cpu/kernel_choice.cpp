#include "kernels/cpu/kernel_choice.h"

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <stdexcept>

#include "kernels/cpu/instruction_sets.h"

namespace ternd::cpu {
namespace {

constexpr char kKernelsVariable[] = "TERND_CPU_KERNELS";

bool is_called(const KernelSet& kernels, std::string_view name) {
  return std::ranges::equal(
      std::string_view(kernels.name), name,
      [](unsigned char a, unsigned char b) { return std::tolower(a) == std::tolower(b); });
}

}  // namespace

std::string_view requested_kernels() {
  const char* name = std::getenv(kKernelsVariable);
  return name != nullptr ? name : "";
}

void refuse_kernels(std::string_view name, const std::string& reason) {
  throw std::runtime_error(std::string(kKernelsVariable) + "=" + std::string(name) + ": " + reason);
}

const KernelSet& named_kernels(std::span<const KernelSet* const> usable, std::string_view name) {
  std::string names;
  for (const KernelSet* kernels : usable) {
    if (is_called(*kernels, name)) return *kernels;
    names.append(names.empty() ? "" : ", ").append(kernels->name);
  }
  refuse_kernels(name, "the kernels that this build can run on this processor are " + names);
}

std::vector<const KernelSet*> usable_kernels() {
  std::vector<const KernelSet*> usable;
#ifdef TERND_HAS_AVX512_KERNELS
  if (has_avx512_vnni()) usable.push_back(&avx512::kernels());
#endif
#ifdef TERND_HAS_AVX_VNNI_KERNELS
  if (has_avx_vnni()) usable.push_back(&avx_vnni::kernels());
#endif
#ifdef TERND_HAS_AVX2_KERNELS
  if (has_avx2()) usable.push_back(&avx2::kernels());
#endif
#ifdef TERND_HAS_NEON_KERNELS
  if (has_neon_dot_product()) usable.push_back(&neon::kernels());
#endif
  usable.push_back(&reference_kernels());
  return usable;
}

const KernelSet& fastest_kernels() {
  const std::vector<const KernelSet*> usable = usable_kernels();
  const std::string_view name = requested_kernels();
  return name.empty() ? *usable.front() : named_kernels(usable, name);
}

}  // namespace ternd::cpu
