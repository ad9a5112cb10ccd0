// Plans for the real models' shapes, whose weights are never read.

#include <gtest/gtest.h>

#include <numeric>

#include "engine/commands/bench/synthetic_shapes.h"
#include "engine/load/model_plan.h"
#include "tests/support/errors.h"

namespace ternd {
namespace {

class GpuPlanTest : public testing::Test {
 protected:
  static constexpr int64_t kMega = 1 << 20;
  static constexpr int64_t kGiga = 1 << 30;

  static gguf::File outline(std::string_view name, WeightType large_type) {
    static constexpr std::byte kNeverRead{};
    const bench::Shape& shape = bench::find_shape(name);
    std::vector<gguf::Tensor> tensors;
    for (const bench::TensorShape& tensor : bench::list_tensors(shape)) {
      const WeightType type =
          tensor.role == bench::TensorRole::kWeights ? large_type : WeightType::kF32;
      const int64_t count =
          std::reduce(tensor.sizes.begin(), tensor.sizes.end(), int64_t{1}, std::multiplies());
      tensors.push_back({tensor.name,
                         type,
                         tensor.sizes,
                         {&kNeverRead, static_cast<size_t>(weight_format(type).row_bytes(count))}});
    }
    return gguf::File::from_memory(bench::describe(shape), std::move(tensors), nullptr);
  }

  ModelPlan plan(const gguf::File& file, const MemoryOptions& options, int64_t gpu_bytes) const {
    return plan_model(file, options, {.kind = DraftKind::kAuto}, ram_bytes_, gpu_bytes);
  }

  std::string refusal(const gguf::File& file, const MemoryOptions& options,
                      int64_t gpu_bytes) const {
    try {
      plan(file, options, gpu_bytes);
    } catch (const Error& error) {
      return error.what();
    }
    return "it fits";
  }

  static int number_after(const std::string& flag, const std::string& text) {
    const size_t at = text.find(flag + ' ');
    return at == std::string::npos ? -1 : std::stoi(text.substr(at + flag.size()));
  }

  static int64_t gpu_bytes_of(const MemoryPlan& memory) {
    const MemoryNeeds& needs = memory.needs;
    return needs.weight_bytes + needs.scratch_bytes - needs.cpu.weight_bytes -
           needs.cpu.scratch_bytes + memory.pages * (needs.page_bytes - needs.cpu.page_bytes);
  }

  const gguf::File bonsai_ = outline("bonsai2-27b", WeightType::kPQ2_0);
  const gguf::File mixture_ = outline("qwen36-35b-a3b", WeightType::kQ4_K);
  int64_t ram_bytes_ = 64 * kGiga;
};

TEST_F(GpuPlanTest, ThePoolTakesAllThatIsFreeButTheReserve) {
  const ModelPlan whole = plan(bonsai_, {}, 24 * kGiga);
  EXPECT_THAT(whole.notes, testing::IsEmpty());
  EXPECT_EQ(whole.memory.needs.cpu.weight_bytes, 0);
  EXPECT_EQ(whole.memory.needs.layout.step_tokens, 512);
  EXPECT_NEAR(24 * kGiga - gpu_bytes_of(whole.memory), 514 * kMega, 2 * kMega);
  EXPECT_NEAR(gpu_bytes_of(plan(bonsai_, {.reserve_bytes = 4 * kGiga}, 24 * kGiga).memory),
              20 * kGiga - 2 * kMega, 2 * kMega);
}

TEST_F(GpuPlanTest, AutoMovesExpertsFirstAndSaysSo) {
  const ModelPlan split = plan(mixture_, {}, 12 * kGiga);
  const DeviceLayout& layout = split.memory.needs.layout;
  EXPECT_EQ(layout.cpu_layers, 0);
  EXPECT_GE(split.memory.context, 16384);
  EXPECT_GT(split.memory.needs.verified_rows, 0);
  EXPECT_LE(gpu_bytes_of(split.memory), 12 * kGiga - 512 * kMega);
  // Three matrices of 256 experts by 512 by 2048, at 4.5 bits.
  EXPECT_EQ(split.memory.needs.cpu.weight_bytes, layout.cpu_expert_layers * 432 * kMega);
  ASSERT_EQ(split.notes.size(), 1);
  EXPECT_EQ(number_after("--n-cpu-moe", split.notes[0]), layout.cpu_expert_layers);
  EXPECT_THAT(
      refusal(mixture_, {.context = 16384, .cpu_expert_layers = layout.cpu_expert_layers - 2},
              12 * kGiga),
      testing::HasSubstr("does not fit"));

  const DeviceLayout tiny = plan(mixture_, {}, 2 * kGiga).memory.needs.layout;
  EXPECT_EQ(tiny.cpu_expert_layers, 40);
  EXPECT_GT(tiny.cpu_layers, 0);
}

TEST_F(GpuPlanTest, LayersAreCountedFromTheOutputHeadBack) {
  const auto needs = [&](int layers) {
    return plan(bonsai_, {.gpu_layers = layers}, 24 * kGiga).memory.needs;
  };
  const MemoryNeeds whole = needs(65);
  EXPECT_FALSE(whole.layout.is_split());
  EXPECT_EQ(needs(1).cpu.page_bytes, whole.page_bytes);
  for (const int layers : {64, 62, 33, 2}) {
    const MemoryNeeds split = needs(layers);
    EXPECT_EQ(split.layout.cpu_layers, 65 - layers);
    EXPECT_EQ(split.state_pages, whole.state_pages);
    EXPECT_LT(split.page_bytes, whole.page_bytes * 1.1);
  }
}

TEST_F(GpuPlanTest, EveryFlagThatARefusalNamesFits) {
  const MemoryOptions asked{.context = 131072, .gpu_layers = 99};
  const std::string text = refusal(bonsai_, asked, 12 * kGiga);
  EXPECT_THAT(text, testing::HasSubstr("for a cache of 131072 tokens, but 12288 MiB is available, "
                                       "of which 512 MiB is reserved"));
  EXPECT_THAT(text, testing::ContainsRegex("with --kv-cache-type (q8_0|turbo4)"));
  const int context = number_after("with -c", text);
  EXPECT_EQ(refusal(bonsai_, {.context = context, .gpu_layers = 99}, 12 * kGiga), "it fits");
  EXPECT_NE(refusal(bonsai_, {.context = context + 64, .gpu_layers = 99}, 12 * kGiga), "it fits");
  const int layers = number_after("with -ngl", text);
  EXPECT_EQ(refusal(bonsai_, {.context = 131072, .gpu_layers = layers}, 12 * kGiga), "it fits");
  EXPECT_NE(refusal(bonsai_, {.context = 131072, .gpu_layers = layers + 1}, 12 * kGiga), "it fits");

  const int mebibytes =
      number_after("with --cache-memory",
                   refusal(bonsai_, {.cache_bytes = 20 * kGiga, .gpu_layers = 99}, 12 * kGiga));
  EXPECT_EQ(refusal(bonsai_, {.cache_bytes = mebibytes * kMega, .gpu_layers = 99}, 12 * kGiga),
            "it fits");
  const int experts =
      number_after("with --n-cpu-moe", refusal(mixture_, {.cpu_expert_layers = 2}, 12 * kGiga));
  EXPECT_EQ(refusal(mixture_, {.cpu_expert_layers = experts}, 12 * kGiga), "it fits");
}

TEST_F(GpuPlanTest, WhatGoesToTheCpuMustFitInRam) {
  ram_bytes_ = 4 * kGiga;
  EXPECT_THAT(refusal(mixture_, {}, 12 * kGiga),
              testing::HasSubstr("no split between the GPU and RAM fits"));
  EXPECT_THAT(refusal(mixture_, {.cpu_expert_layers = 40}, 12 * kGiga),
              testing::HasSubstr("does not fit in RAM"));
}

TEST_F(GpuPlanTest, ADefaultPoolLeavesRoomForTheRamTierThatWasAskedFor) {
  const MemoryPlan memory =
      plan(bonsai_, {.gpu_layers = 8, .ram_tier = {8 * kGiga, false}}, 24 * kGiga).memory;
  EXPECT_NEAR(memory.ram_tier_pages * memory.needs.page_bytes, 8 * kGiga, 8 * kMega);
}

TEST_F(GpuPlanTest, ShortRamIsRemediedByTheGpu) {
  ram_bytes_ = 4 * kGiga;
  EXPECT_THAT(refusal(bonsai_, {.gpu_layers = 2}, 24 * kGiga), testing::HasSubstr("without -ngl"));
}

TEST_F(GpuPlanTest, TheRamTierShrinksUnlessItWasAskedFor) {
  const auto tier_bytes = [&](RamTierSize size) {
    const MemoryPlan memory = plan(bonsai_, {.ram_tier = size}, 24 * kGiga).memory;
    return memory.ram_tier_pages * memory.needs.page_bytes;
  };
  EXPECT_EQ(tier_bytes({8 * kGiga}), 8 * kGiga);
  ram_bytes_ = 10 * kGiga;
  EXPECT_EQ(tier_bytes({8 * kGiga}), 5 * kGiga);
  EXPECT_EQ(tier_bytes({8 * kGiga, false}), 8 * kGiga);
  EXPECT_THAT(
      [&] {
        tier_bytes({12 * kGiga, false});
      },
      test::FailsWith("--cache-ram is 12288 MiB, but only 10240 MiB"));
  EXPECT_EQ(plan_model(bonsai_, {.ram_tier = {kGiga}}, {}, 64 * kGiga).memory.ram_tier_pages, 0);
}

}  // namespace
}  // namespace ternd
