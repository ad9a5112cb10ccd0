#include <algorithm>
#include <array>
#include <string_view>

#include "kernels/checks/product_cases.h"
#include "kernels/vulkan/knobs.h"
#include "tests/vulkan/software_card.h"

namespace ternd::checks {

void PrintTo(const Check& check, std::ostream* out) { *out << check.name; }

}  // namespace ternd::checks

namespace ternd::test {
namespace {

using vulkan::KnobId;

std::vector<checks::Check> chosen_checks() {
  if (asked_depth()) return checks::all_checks(*asked_depth());
  constexpr std::string_view kFew[] = {"angles",
                                       "many_copies",
                                       "repeated_steps",
                                       "product_start_up_prompt",
                                       "experts_start_up",
                                       "embedding_start_up",
                                       "attention_turbo3_page_end",
                                       "delta_net",
                                       "sample_usual_settings"};
  std::vector<checks::Check> few = checks::all_checks(checks::Depth::kStartUp);
  std::erase_if(
      few, [&](const checks::Check& check) { return std::ranges::count(kFew, check.name) == 0; });
  return few;
}

class VulkanKernels : public SoftwareCard, public testing::WithParamInterface<checks::Check> {};

// Even an Inexact is a failure here.
TEST_P(VulkanKernels, MatchTheReferenceInTinyChunks) { GetParam().run(*open(true)); }

INSTANTIATE_TEST_SUITE_P(, VulkanKernels, testing::ValuesIn(chosen_checks()),
                         testing::PrintToStringParamName());

class VulkanWholeKernels : public VulkanKernels {};

TEST_P(VulkanWholeKernels, MatchTheReferenceWithOtherChoices) {
  const std::unique_ptr<Backend> gpu = open();
  using enum KnobId;
  for (const auto& [knob, value] :
       {std::pair{kCooperative, 1}, {kThreads, 64}, {kPanels, 2}, {kTaskQueries, 2}}) {
    gpu->tuning()->set_everywhere(static_cast<int>(knob), value);
  }
  GetParam().run(*gpu);
}

GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(VulkanWholeKernels);
INSTANTIATE_TEST_SUITE_P(, VulkanWholeKernels,
                         testing::ValuesIn(asked_depth() ? checks::all_checks(checks::Depth::kQuick)
                                                         : std::vector<checks::Check>()),
                         testing::PrintToStringParamName());

using VulkanTuning = SoftwareCard;

TEST_F(VulkanTuning, NoCandidateChangesABit) {
  if (!asked_depth()) GTEST_SKIP() << "it compiles many pipelines; set TERND_CHECKS";
  constexpr int kRows = 80;
  constexpr int kColumns = 1280;
  bool could_use_matrices = false;
  const auto multiply = [&](std::optional<std::pair<int, int>> choice) {
    const std::unique_ptr<Backend> gpu = open();
    if (choice) gpu->tuning()->set_everywhere(choice->first, choice->second);
    const Matrix gate = checks::upload_random_matrix(*gpu, WeightType::kQ4_K, kRows, kColumns, 1);
    const Matrix other = checks::upload_random_matrix(*gpu, WeightType::kF16, kRows, kColumns, 2);
    checks::Values all;
    for (const int tokens : {1, 7, 40}) {
      const Rows input =
          checks::upload_rows(*gpu, checks::hard_activations(tokens, kColumns), kColumns);
      const Rows output = checks::allocate_rows(*gpu, 2 * tokens, kRows);
      gpu->multiply_gated({input}, gate, gate, Gating::kSilu, output.slice(0, tokens),
                          std::array{Product{other, output.slice(tokens, tokens)}});
      std::ranges::copy(checks::download_rows(*gpu, output), std::back_inserter(all));
    }
    for (const auto& [shape, settings] : gpu->tuning()->shapes()) {
      could_use_matrices |= settings[static_cast<int>(KnobId::kCooperative)].was_read;
    }
    return all;
  };
  const checks::Values estimated = multiply({});
  EXPECT_EQ(could_use_matrices, card().matrices.has_value());
  RecordProperty("has_matrices", could_use_matrices ? 1 : 0);
  RecordProperty("subgroup_size", card().most_lanes);
  const std::vector<Knob> knobs = vulkan::list_knobs();
  for (int knob = 0; knob < std::ssize(knobs); ++knob) {
    for (const int value : knobs[knob].candidates) {
      checks::expect_same_bits(std::string(knobs[knob].name) + " " + std::to_string(value),
                               multiply(std::pair{knob, value}), estimated);
    }
  }
}

}  // namespace
}  // namespace ternd::test
