#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/cpu/kernel_set.h"

// The kernel sets that there are to choose from. kernels/checks/cpu_kernels.h picks one for a
// model.
namespace ternd::cpu {

// The sets that this build has and this processor can run, from the fastest to the scalar one.
std::vector<const KernelSet*> usable_kernels();

// The name of the set that TERND_CPU_KERNELS asks for, or nothing.
std::string_view requested_kernels();

// Throws std::runtime_error, with a line for the user that blames that variable.
[[noreturn]] void refuse_kernels(std::string_view name, const std::string& reason);

// The name may be in either case. It is refused if no usable set has it.
const KernelSet& named_kernels(std::span<const KernelSet* const> usable, std::string_view name);

}  // namespace ternd::cpu
