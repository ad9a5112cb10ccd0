// Whole models on a software driver, through the real scheduler.

#include "tests/support/placed_model.h"
#include "tests/vulkan/software_card.h"

namespace ternd::test {
namespace {

using enum CacheType;
using enum Guesser;

std::vector<PlacedSubject> vulkan_subjects() {
  if (!asked_depth()) return {{"DenseLookup", "llama", "Q8_0", "quiet", kF16, kLookup}};
  return {
      {"DenseTurboLookup", "qwen3", "Q8_0", "quiet", kTurbo3, kLookup},
      {"RotatedTernaryHybridMtp", "qwen35", "PQ2_0", "rotated+mtp-trained", kTurbo3, kMtp},
      {"HybridExperts", "qwen35moe", "Q4_K", "plain"},
      {"ExpertsPartlyInRam", "qwen3moe", "Q4_K", "plain", kQ8_0, kNone, {}, 1},
      with_cache_of(18, {"CachedExperts", "qwen35moe", "Q4_K", "layers-4"}),
      {"SplitDenseDraft", "llama", "Q8_0", "quiet", kF16, kDraftModel, 2},
      {"WindowsAndSinks", "gpt-oss", "MXFP4", "plain", kTurbo3},
      {"WindowsAndSharedCache", "gemma4", "Q8_0", "shared-cache+layer-inputs"},
      on_several({"TwoCardsLookup", "llama", "Q8_0", "tied-head+quiet", kF16, kLookup}, {1, 2})};
}

class VulkanModel : public SoftwareCard, public testing::WithParamInterface<PlacedSubject> {};

TEST_P(VulkanModel, MatchesTheCpuAndHasTheSameBitsAlone) {
  const PlacedModel model(GetParam(), [](int) { return open(true); });
  model.expect_like_cpu_and_same_alone(model.load(open(true)));
}

TEST_P(VulkanModel, ConversationsComeBackFromRamWithTheSameBits) {
  PlacedModel(GetParam(), [](int) { return open(true); }).expect_same_bits_from_ram([] {
    return open(true);
  });
}

TEST_F(SoftwareCard, AnExpertCacheChangesNoBit) {
  if (!asked_depth()) GTEST_SKIP() << "TERND_CHECKS is not set";
  const auto run = [](int cached_experts) {
    const PlacedModel model(with_cache_of(cached_experts, {"", "gpt-oss", "MXFP4", "layers-4"}));
    return run_together(*model.load(open(true)).runner,
                        {scored(greedy(20, 6, 1)), sampled(3, 5, 2)});
  };
  const BatchRun resident = run(0);
  for (const int cached_experts : {6, 12, 18}) expect_same_bits(run(cached_experts), resident);
}

INSTANTIATE_TEST_SUITE_P(, VulkanModel, testing::ValuesIn(vulkan_subjects()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace ternd::test
