#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <new>

#include "kernels/checks/product_cases.h"
#include "kernels/cuda/knobs.h"
#include "tests/sycl/cpu_runtime.h"

namespace ternd::checks {

void PrintTo(const Check& check, std::ostream* out) { *out << check.name; }

}  // namespace ternd::checks

namespace ternd::test {
namespace {

// Those that reach beyond 4 GiB ask for more than one allocation may hold.
std::vector<checks::Check> checks_that_fit() {
  std::vector<checks::Check> all = checks::all_checks(checks::Depth::kThorough);
  std::erase_if(all, [](const checks::Check& check) {
    return check.name == "far_copies" || check.name == "delta_net_far_states";
  });
  return all;
}

using SyclKernels = testing::TestWithParam<checks::Check>;

// Even an Inexact is a failure here.
TEST_P(SyclKernels, MatchTheReference) { GetParam().run(*open_cpu_runtime()); }

INSTANTIATE_TEST_SUITE_P(, SyclKernels, testing::ValuesIn(checks_that_fit()),
                         testing::PrintToStringParamName());

// The checks compare quantized products with the scalar kernels, and batches with one another, bit
// for bit.
TEST(SyclTuning, EveryCandidatePassesTheChecks) {
  using enum cuda::KnobId;
  for (const auto& [id, text] : {std::pair{kTileTokens, "product_Q4_K"},
                                 {kTileSplit, "product_Q4_K"},
                                 {kTileWarps, "product_Q4_K"},
                                 {kTileWarps, "gated_ternary"},
                                 {kTileTokens, "experts_prompt"},
                                 {kDeltaNetLaunches, "delta_net_prompt"}}) {
    const auto knob = static_cast<int>(id);
    const checks::Check check = checks::all_checks(checks::Depth::kThorough, text).at(0);
    const Knob described = cuda::list_knobs()[knob];
    for (const int value : described.candidates) {
      SCOPED_TRACE(check.name + " with " + std::string(described.name) + " " +
                   std::to_string(value));
      const std::unique_ptr<Backend> gpu = open_cpu_runtime();
      gpu->tuning()->set_everywhere(knob, value);
      EXPECT_NO_THROW(check.run(*gpu));
      EXPECT_TRUE(std::ranges::any_of(
          gpu->tuning()->shapes(), [&](const auto& shape) { return shape.second[knob].was_read; }));
    }
  }
}

TEST(SyclLimits, AnAllocationIsNoLargerThanAnA770Allows) {
  const int64_t largest = cpu_runtime().largest_allocation;
  EXPECT_LT(largest, int64_t{4} << 30);
  const std::unique_ptr<Backend> gpu = open_cpu_runtime();
  EXPECT_NO_THROW(gpu->allocate(largest));
  EXPECT_THROW(gpu->allocate(largest + 1), std::bad_alloc);
  EXPECT_THROW(gpu->allocate_host(largest + 1), std::bad_alloc);
}

// Sorting takes four bytes of local memory for each expert. The runtime itself allows 256 KiB.
TEST(SyclLimits, AGroupHasNoMoreLocalMemoryThanOnAnA770) {
  constexpr int kWidth = 32;
  const auto add_experts = [](int count) {
    const std::unique_ptr<Backend> gpu = open_cpu_runtime();
    const Matrix matrix =
        checks::upload_random_matrix(*gpu, WeightType::kQ8_0, count * kWidth, kWidth, 1);
    const Rows rows = checks::upload_rows(*gpu, checks::random_values(kWidth, 2), kWidth);
    const Rows logits = checks::upload_rows(*gpu, checks::random_values(count, 3), count);
    gpu->add_experts({rows}, {matrix, matrix, matrix, count, 1}, logits, rows);
    gpu->finish();
  };
  EXPECT_NO_THROW(add_experts(16384));
  EXPECT_THAT([&] { add_experts(16385); },
              testing::ThrowsMessage<DeviceError>(testing::HasSubstr(
                  "sort_choices asks for 32 threads and 65540 bytes of local memory")));
}

}  // namespace
}  // namespace ternd::test
