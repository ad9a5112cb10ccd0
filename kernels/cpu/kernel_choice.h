#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/cpu/kernel_set.h"

namespace ternd::cpu {

// Names the set to use, in either case, whatever else the processor could run.
inline constexpr char kKernelsVariable[] = "TERND_CPU_KERNELS";

// The sets that this build has and this processor can run, from the fastest to the scalar one.
std::vector<const KernelSet*> usable_kernels();

// Throws std::runtime_error, with a line for the user, if none of them has that name.
const KernelSet& named_kernels(std::span<const KernelSet* const> usable, std::string_view name);

struct KernelChoice {
  const KernelSet* kernels = nullptr;
  std::vector<std::string> warnings;  // for the log
};

// The set called `name`, or with no name the first that agrees with the scalar kernels. Throws
// std::runtime_error, with a line for the user, if the named set is not usable or disagrees.
KernelChoice choose_kernels(std::span<const KernelSet* const> usable, std::string_view name);

// Made once, from the processor and kKernelsVariable.
const KernelChoice& kernel_choice();

}  // namespace ternd::cpu
