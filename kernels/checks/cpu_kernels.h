#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/cpu/kernel_set.h"

// The CPU's start-up check. It stands between users and a kernel set whose machine code has never
// run on their kind of processor.
namespace ternd::checks {

// Compares a set's products and attention with the scalar kernels', in a few milliseconds, and
// names the first case that disagrees, such as "Q6_K products".
std::optional<std::string> find_fault(const cpu::KernelSet& kernels);

struct KernelChoice {
  const cpu::KernelSet* kernels = nullptr;
  std::vector<std::string> warnings;  // for the log
};

// Gives the set called `name`, or with no name the first that has no fault. Throws
// std::runtime_error, with a line for the user, if the named set is not usable or has a fault.
KernelChoice choose_kernels(std::span<const cpu::KernelSet* const> usable, std::string_view name);

// That choice for this processor and cpu::requested_kernels(). It is made once.
const KernelChoice& kernel_choice();

}  // namespace ternd::checks
