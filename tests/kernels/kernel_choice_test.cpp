#include "kernels/cpu/kernel_choice.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <cmath>

#include "kernels/checks/cpu_kernels.h"

namespace ternd::test {
namespace {

using checks::choose_kernels;
using cpu::KernelSet;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::ThrowsMessage;

// Copies of the scalar set, of which a test may damage the first.
class KernelChoiceTest : public testing::Test {
 protected:
  KernelChoiceTest() {
    wide_.name = "Wide";
    narrow_.name = "Narrow";
  }

  // Changes the last bit of one sum, and only for two tokens.
  void damage_products() {
    wide_.integer_matrix = [](WeightType type) {
      cpu::MatrixKernels kernels = cpu::reference_kernels().matrix(type);
      if (type != WeightType::kQ6_K) return kernels;
      kernels.multiply = [](const std::byte* panel, int columns, const std::byte* activations,
                            int tokens, float* sums) {
        cpu::reference_kernels()
            .matrix(WeightType::kQ6_K)
            .multiply(panel, columns, activations, tokens, sums);
        if (tokens == 2) sums[20] = std::nextafter(sums[20], 0.0F);
      };
      return kernels;
    };
  }

  KernelSet wide_ = cpu::reference_kernels();
  KernelSet narrow_ = wide_;
  const std::array<const KernelSet*, 3> usable_{&wide_, &narrow_, &cpu::reference_kernels()};
};

TEST_F(KernelChoiceTest, TakesTheFastestUnlessAnotherIsNamed) {
  for (const auto& [name, index] : {std::pair{"", 0}, {"narrow", 1}, {"SCALAR", 2}}) {
    const checks::KernelChoice choice = choose_kernels(usable_, name);
    EXPECT_EQ(choice.kernels, usable_[index]);
    EXPECT_THAT(choice.warnings, IsEmpty());
  }
}

TEST_F(KernelChoiceTest, AnUnusableNameIsAnErrorThatListsTheOthers) {
  EXPECT_THAT([&] { choose_kernels(usable_, "wider"); },
              ThrowsMessage<std::runtime_error>(
                  testing::MatchesRegex("TERND_CPU_KERNELS=wider: .* are Wide, Narrow, scalar")));
}

TEST_F(KernelChoiceTest, WarnsWhenOnlyTheScalarSetIsUsable) {
  const checks::KernelChoice choice = choose_kernels(std::span(usable_).last(1), "");
  EXPECT_EQ(choice.kernels, &cpu::reference_kernels());
  EXPECT_THAT(choice.warnings, ElementsAre(HasSubstr("slow reference kernels")));
}

TEST_F(KernelChoiceTest, AFaultySetIsPassedOverOrRefused) {
  damage_products();
  const auto names_the_fault =
      HasSubstr("Wide kernels disagree with the scalar ones in Q6_K products");
  const checks::KernelChoice choice = choose_kernels(usable_, "");
  EXPECT_EQ(choice.kernels, &narrow_);
  EXPECT_THAT(choice.warnings, ElementsAre(names_the_fault));
  EXPECT_THAT([&] { choose_kernels(usable_, "wide"); },
              ThrowsMessage<std::runtime_error>(names_the_fault));
}

TEST_F(KernelChoiceTest, TheCheckCoversTheSecondPanelOfAPair) {
  wide_.integer_matrix = [](WeightType type) {
    cpu::MatrixKernels kernels = cpu::reference_kernels().matrix(type);
    if (type != WeightType::kQ4_K) return kernels;
    kernels.fewest_pair_tokens = 25;
    kernels.multiply_pair = [](const std::byte* panel, int columns, const std::byte* activations,
                               int tokens, float* sums) {
      for (float* own : {sums, sums + cpu::kPanelSums}) {
        cpu::reference_kernels()
            .matrix(WeightType::kQ4_K)
            .multiply(panel, columns, activations, tokens, own);
      }
      sums[cpu::kPanelSums + tokens * cpu::kPanelRows - 1] *= 2;
    };
    return kernels;
  };
  EXPECT_EQ(checks::find_fault(wide_), "Q4_K products");
}

TEST_F(KernelChoiceTest, TheCheckCoversAttention) {
  wide_.attend = [](const cpu::AttentionSpan& span, const PartialAttention& result) {
    cpu::reference_kernels().attend(span, result);
    if (span.layout.key_type == CacheType::kQ8_0) result.outputs[0] = NAN;
  };
  EXPECT_EQ(checks::find_fault(wide_), "q8_0 attention");
  narrow_.attend_turbo = [](const turbo::Span& span, const PartialAttention& result) {
    turbo::attend(span, result);
    if (span.tiles->value_bits == 3) result.totals[0] *= 2;
  };
  EXPECT_EQ(checks::find_fault(narrow_), "turbo3 attention");
}

// Otherwise a model would run on a slower set than the other tests here have tried.
TEST(UsableKernels, AllAgreeWithTheScalarOnes) {
  for (const KernelSet* kernels : cpu::usable_kernels()) {
    EXPECT_EQ(checks::find_fault(*kernels), std::nullopt) << kernels->name;
  }
}

}  // namespace
}  // namespace ternd::test
