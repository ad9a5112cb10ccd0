// Plans for the real models' shapes, whose weights are never read.

#include <gtest/gtest.h>

#include "engine/commands/bench/synthetic_shapes.h"
#include "engine/load/model_plan.h"
#include "tests/support/devices.h"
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
    for (const TensorSpec& tensor :
         describe_model(bench::describe(shape), shape.vocabulary).tensors) {
      const bool is_small =
          tensor.kind() == TensorKind::kVector || tensor.kind() == TensorKind::kSmallMatrix;
      const WeightType type = is_small ? WeightType::kF32 : large_type;
      const int64_t count = tensor.elements();
      tensors.push_back({tensor.gguf_name,
                         type,
                         tensor.shape,
                         {&kNeverRead, static_cast<size_t>(weight_format(type).row_bytes(count))}});
    }
    return gguf::File::from_memory(bench::describe(shape), std::move(tensors), nullptr);
  }

  ModelPlan plan(const gguf::File& file, const MemoryOptions& options, int64_t gpu_bytes) const {
    const DeviceMemory devices[] = {{test::kTestGpu, gpu_bytes}, {cpu_device().info, ram_bytes_}};
    return plan_model(file, options, {.kind = DraftKind::kAuto}, devices);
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

  static int number_after(const std::string& key, const std::string& text) {
    const size_t at = text.find(key + ' ');
    return at == std::string::npos ? -1 : std::stoi(text.substr(at + key.size()));
  }

  static int64_t gpu_bytes_of(const MemoryPlan& memory) {
    const DeviceNeeds& gpu = memory.needs.devices[kMainDevice];
    return gpu.weight_bytes + gpu.scratch_bytes + memory.pages * gpu.page_bytes;
  }

  const gguf::File bonsai_ = outline("bonsai2-27b", WeightType::kPQ2_0);
  const gguf::File mixture_ = outline("qwen36-35b-a3b", WeightType::kQ4_K);
  int64_t ram_bytes_ = 64 * kGiga;
};

TEST_F(GpuPlanTest, ThePoolTakesAllThatIsFreeButTheReserve) {
  const ModelPlan whole = plan(bonsai_, {}, 24 * kGiga);
  EXPECT_THAT(whole.notes, testing::IsEmpty());
  EXPECT_EQ(whole.memory.needs.devices.back().weight_bytes, 0);
  EXPECT_EQ(whole.memory.needs.layout.step_tokens, 512);
  EXPECT_NEAR(24 * kGiga - gpu_bytes_of(whole.memory), 514 * kMega, 2 * kMega);
  EXPECT_NEAR(gpu_bytes_of(plan(bonsai_, {.reserve_bytes = 4 * kGiga}, 24 * kGiga).memory),
              20 * kGiga - 2 * kMega, 2 * kMega);
}

TEST_F(GpuPlanTest, AutoMovesExpertsFirstAndSaysSo) {
  const ModelPlan split = plan(mixture_, {}, 12 * kGiga);
  const DeviceLayout& layout = split.memory.needs.layout;
  EXPECT_EQ(layout.cpu_layers(), 0);
  EXPECT_GE(split.memory.context, 16384);
  EXPECT_GT(split.memory.needs.verified_rows, 0);
  EXPECT_LE(gpu_bytes_of(split.memory), 12 * kGiga - 512 * kMega);
  // Three matrices of 256 experts by 512 by 2048, at 4.5 bits.
  EXPECT_EQ(split.memory.needs.devices.back().weight_bytes,
            layout.cpu_expert_layers() * 432 * kMega);
  ASSERT_EQ(split.notes.size(), 1);
  EXPECT_EQ(number_after("engine.cpu_expert_layers", split.notes[0].text()),
            layout.cpu_expert_layers());
  EXPECT_THAT(
      refusal(mixture_, {.context = 16384, .cpu_expert_layers = layout.cpu_expert_layers() - 2},
              12 * kGiga),
      testing::HasSubstr("does not fit"));

  const DeviceLayout tiny = plan(mixture_, {}, 2 * kGiga).memory.needs.layout;
  EXPECT_EQ(tiny.cpu_expert_layers(), 40);
  EXPECT_GT(tiny.cpu_layers(), 0);
}

TEST_F(GpuPlanTest, LayersAreCountedFromTheOutputHeadBack) {
  const auto needs = [&](int layers) {
    return plan(bonsai_, {.gpu_layers = layers}, 24 * kGiga).memory.needs;
  };
  const MemoryNeeds whole = needs(65);
  EXPECT_FALSE(whole.layout.is_split());
  EXPECT_EQ(needs(1).devices.back().page_bytes, whole.state.page_bytes);
  for (const int layers : {64, 62, 33, 2}) {
    const MemoryNeeds split = needs(layers);
    EXPECT_EQ(split.layout.cpu_layers(), 65 - layers);
    EXPECT_EQ(split.state.state_pages, whole.state.state_pages);
    EXPECT_LT(split.state.page_bytes, whole.state.page_bytes * 1.1);
  }
}

TEST_F(GpuPlanTest, EverySettingThatARefusalNamesFits) {
  const MemoryOptions asked{.context = 131072, .gpu_layers = 99};
  const std::string text = refusal(bonsai_, asked, 12 * kGiga);
  EXPECT_THAT(text, testing::HasSubstr("for a cache of 131072 tokens, but 12288 MiB is available, "
                                       "of which 512 MiB is reserved"));
  EXPECT_THAT(text, testing::ContainsRegex("with cache.type (q8_0|turbo4)"));
  const int context = number_after("with model.context", text);
  EXPECT_EQ(refusal(bonsai_, {.context = context, .gpu_layers = 99}, 12 * kGiga), "it fits");
  EXPECT_NE(refusal(bonsai_, {.context = context + 64, .gpu_layers = 99}, 12 * kGiga), "it fits");
  const int layers = number_after("with engine.gpu_layers", text);
  EXPECT_EQ(refusal(bonsai_, {.context = 131072, .gpu_layers = layers}, 12 * kGiga), "it fits");
  EXPECT_NE(refusal(bonsai_, {.context = 131072, .gpu_layers = layers + 1}, 12 * kGiga), "it fits");

  const int mebibytes =
      number_after("with cache.memory",
                   refusal(bonsai_, {.cache_bytes = 20 * kGiga, .gpu_layers = 99}, 12 * kGiga));
  EXPECT_EQ(refusal(bonsai_, {.cache_bytes = mebibytes * kMega, .gpu_layers = 99}, 12 * kGiga),
            "it fits");
  const int experts = number_after("with engine.cpu_expert_layers",
                                   refusal(mixture_, {.cpu_expert_layers = 2}, 12 * kGiga));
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
  EXPECT_NEAR(memory.ram_tier_pages * memory.needs.state.page_bytes, 8 * kGiga, 8 * kMega);
}

TEST_F(GpuPlanTest, ShortRamIsRemediedByTheGpu) {
  ram_bytes_ = 4 * kGiga;
  EXPECT_THAT(refusal(bonsai_, {.gpu_layers = 2}, 24 * kGiga),
              testing::HasSubstr("without engine.gpu_layers"));
}

TEST_F(GpuPlanTest, TheRamTierShrinksUnlessItWasAskedFor) {
  const auto tier_bytes = [&](RamTierSize size) {
    const MemoryPlan memory = plan(bonsai_, {.ram_tier = size}, 24 * kGiga).memory;
    return memory.ram_tier_pages * memory.needs.state.page_bytes;
  };
  EXPECT_EQ(tier_bytes({8 * kGiga}), 8 * kGiga);
  ram_bytes_ = 10 * kGiga;
  EXPECT_EQ(tier_bytes({8 * kGiga}), 5 * kGiga);
  EXPECT_EQ(tier_bytes({8 * kGiga, false}), 8 * kGiga);
  EXPECT_THAT(
      [&] {
        tier_bytes({12 * kGiga, false});
      },
      test::FailsWith("cache.host_memory is 12288 MiB, but only 10240 MiB"));
  const DeviceMemory cpu{cpu_device().info, 64 * kGiga};
  EXPECT_EQ(plan_model(bonsai_, {.ram_tier = {kGiga}}, {}, {&cpu, 1}).memory.ram_tier_pages, 0);
}

}  // namespace
}  // namespace ternd
