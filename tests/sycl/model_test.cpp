// Whole models on Intel's runtime for CPUs, through the real scheduler.

#include <gtest/gtest.h>

#include "tests/support/placed_model.h"
#include "tests/sycl/cpu_runtime.h"

namespace ternd::test {
namespace {

using enum CacheType;
using enum Guesser;

// The first eight have the families and types of Llama 2, Qwen2, Bonsai 2 and Qwen3.6.
std::vector<PlacedSubject> sycl_subjects() {
  return {{"Llama", "llama", "Q4_K", "plain"},
          {"LlamaTurbo", "llama", "Q4_K", "plain", kTurbo3},
          {"Qwen2Lookup", "qwen2", "Q8_0", "quiet", kF16, kLookup},
          {"Qwen2Turbo", "qwen2", "Q8_0", "plain", kTurbo3},
          {"RotatedTernaryHybrid", "qwen35", "PQ2_0", "rotated"},
          {"RotatedTernaryHybridTurboMtp", "qwen35", "PQ2_0", "rotated+mtp-trained", kTurbo3, kMtp},
          {"HybridExperts", "qwen35moe", "Q4_K", "plain"},
          {"HybridExpertsTurbo", "qwen35moe", "Q4_K", "plain", kTurbo3},
          {"ExpertsPartlyInRam", "qwen3moe", "Q4_K", "plain", kQ8_0, kNone, {}, 1},
          {"SplitDenseDraft", "llama", "Q8_0", "quiet", kF16, kDraftModel, 2},
          {"WindowsAndSinks", "gpt-oss", "MXFP4", "plain", kTurbo3},
          {"WindowsAndSharedCache", "gemma4", "Q8_0", "shared-cache+layer-inputs"}};
}

using SyclModel = testing::TestWithParam<PlacedSubject>;

TEST_P(SyclModel, MatchesTheCpuAndHasTheSameBitsAlone) {
  const PlacedModel model(GetParam());
  model.expect_like_cpu_and_same_alone(model.load(open_cpu_runtime()));
}

TEST_P(SyclModel, ConversationsComeBackFromRamWithTheSameBits) {
  PlacedModel(GetParam()).expect_same_bits_from_ram(open_cpu_runtime);
}

INSTANTIATE_TEST_SUITE_P(, SyclModel, testing::ValuesIn(sycl_subjects()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace ternd::test
