#pragma once

#include <optional>
#include <string>

#include "kernels/cpu/kernel_set.h"

namespace ternd::cpu {

// Compares a set's products and attention with the scalar kernels', in a few milliseconds, and
// names the first that disagrees. It stands between users and a set whose machine code has never
// run on their kind of processor.
std::optional<std::string> find_fault(const KernelSet& kernels);

}  // namespace ternd::cpu
