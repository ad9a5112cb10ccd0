#include <gtest/gtest.h>

#include <cstdlib>
#include <string>
#include <string_view>

#include "kernels/checks/check.h"
#include "kernels/cuda/cuda_backend.h"
#include "kernels/cuda/knobs.h"
#include "tests/emulator/control.h"

namespace ternd {
namespace {

struct CheckRun {
  checks::Check check;
  emulator::Order order;
};

void PrintTo(const CheckRun& run, std::ostream* out) { *out << run.check.name; }

// TERND_CHECKS is `quick`, `thorough`, or `orders`: the thorough ones in every order of threads.
std::vector<CheckRun> check_runs() {
  const char* variable = std::getenv("TERND_CHECKS");
  const std::string_view asked = variable == nullptr ? "quick" : variable;
  std::vector<CheckRun> runs;
  using enum emulator::Order;
  using enum checks::Depth;
  for (const checks::Check& check : checks::all_checks(asked == "quick" ? kQuick : kThorough)) {
    runs.push_back({check, kShuffled});
    if (asked != "orders") continue;
    runs.push_back({{check.name + "_forward", check.depth, check.run}, kForward});
    runs.push_back({{check.name + "_reversed", check.depth, check.run}, kReversed});
  }
  return runs;
}

class EmulatedKernels : public testing::TestWithParam<CheckRun> {
  void TearDown() override { emulator::reset(); }
};

TEST_P(EmulatedKernels, MatchTheReference) {
  emulator::settings().order = GetParam().order;
  emulator::settings().hides_memory = true;
  // Launches then start early, which gives the checker more to find.
  if (TERND_EMULATE_CUDA >= 80) emulator::settings().architecture = 120;
  GetParam().check.run(*cuda::make_backend(0));
}

// The estimates seldom take these settings, and the checker must see them too.
TEST_P(EmulatedKernels, MatchTheReferenceWithOtherChoices) {
  emulator::settings().order = GetParam().order;
  const std::unique_ptr<Backend> gpu = cuda::make_backend(0);
  using enum cuda::KnobId;
  for (const auto& [knob, value] : {std::pair{kThreads, 384},
                                    {kEarlyPrefetch, 5000},
                                    {kTileSplit, 0},
                                    {kTaskQueries, 64},
                                    {kDeltaNetLaunches, 3}}) {
    gpu->tuning()->set_everywhere(static_cast<int>(knob), value);
  }
  GetParam().check.run(*gpu);
}

// People choose these types in order to fit a model on their card.
TEST(EmulatedMemory, NoIqTypeNorPtqTakesATenthMoreThanOnDisk) {
  constexpr int kSide = 2048;
  int types = 0;
  for (const WeightFormat& format : kWeightFormats) {
    if (!format.name.starts_with("IQ") && format.type != WeightType::kPTQ1_0) continue;
    const std::unique_ptr<Backend> gpu = cuda::make_backend(0);
    const int64_t before = gpu->free_bytes().value();
    const Matrix matrix = gpu->allocate_matrix(format.type, kSide, kSide);
    const int64_t taken = before - gpu->free_bytes().value();
    EXPECT_GE(taken, matrix.bytes()) << format.name;
    EXPECT_LE(taken, kSide * format.row_bytes(kSide) * 11 / 10) << format.name;
    ++types;
  }
  EXPECT_EQ(types, 10);
  emulator::reset();
}

INSTANTIATE_TEST_SUITE_P(, EmulatedKernels, testing::ValuesIn(check_runs()),
                         [](const auto& run) { return run.param.check.name; });

}  // namespace
}  // namespace ternd
