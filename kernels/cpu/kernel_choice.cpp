#include "kernels/cpu/kernel_choice.h"

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <stdexcept>

#include "kernels/cpu/instruction_sets.h"
#include "kernels/cpu/kernel_check.h"

namespace ternd::cpu {
namespace {

#ifdef __aarch64__
constexpr char kLeastExtension[] = "NEON dot product";
#else
constexpr char kLeastExtension[] = "AVX2";
#endif

bool is_called(const KernelSet& kernels, std::string_view name) {
  return std::ranges::equal(
      std::string_view(kernels.name), name,
      [](unsigned char a, unsigned char b) { return std::tolower(a) == std::tolower(b); });
}

// Empty for a sound set.
std::string complaint(const KernelSet& kernels) {
  if (&kernels == &reference_kernels()) return {};
  const std::optional<std::string> fault = find_fault(kernels);
  if (!fault) return {};
  return std::string("the ") + kernels.name + " kernels disagree with the scalar ones in " + *fault;
}

[[noreturn]] void refuse_name(std::string_view name, const std::string& reason) {
  throw std::runtime_error(std::string(kKernelsVariable) + "=" + std::string(name) + ": " + reason);
}

}  // namespace

const KernelSet& named_kernels(std::span<const KernelSet* const> usable, std::string_view name) {
  std::string names;
  for (const KernelSet* kernels : usable) {
    if (is_called(*kernels, name)) return *kernels;
    names.append(names.empty() ? "" : ", ").append(kernels->name);
  }
  refuse_name(name, "the kernels that this build can run on this processor are " + names);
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

KernelChoice choose_kernels(std::span<const KernelSet* const> usable, std::string_view name) {
  if (!name.empty()) {
    const KernelSet& kernels = named_kernels(usable, name);
    if (const std::string wrong = complaint(kernels); !wrong.empty()) refuse_name(name, wrong);
    return {&kernels};
  }
  KernelChoice choice;
  if (usable.size() == 1) {
    choice.warnings.push_back(std::string("this processor has no ") + kLeastExtension +
                              ", so the slow reference kernels are in use");
  }
  for (const KernelSet* kernels : usable) {
    choice.kernels = kernels;
    const std::string wrong = complaint(*kernels);
    if (wrong.empty()) break;
    choice.warnings.push_back(wrong + ", so slower ones are in use");
  }
  return choice;
}

const KernelChoice& kernel_choice() {
  static const KernelChoice kChoice = [] {
    const char* name = std::getenv(kKernelsVariable);
    return choose_kernels(usable_kernels(), name != nullptr ? name : "");
  }();
  return kChoice;
}

const KernelSet& fastest_kernels() { return *kernel_choice().kernels; }

}  // namespace ternd::cpu
