#include <gtest/gtest.h>

#include "kernels/checks/check.h"
#include "kernels/cpu/cpu_backend.h"
#include "kernels/cpu/kernel_choice.h"

namespace ternd::test {
namespace {

TEST(DraftingOperations, PassTheChecksWithEveryKernelSet) {
  for (const cpu::KernelSet* kernels : cpu::usable_kernels()) {
    for (const checks::Check& check : checks::drafting_checks()) {
      EXPECT_NO_THROW(check.run(*cpu::make_backend(*kernels, 2)))
          << check.name << " with " << kernels->name;
    }
  }
}

}  // namespace
}  // namespace ternd::test
