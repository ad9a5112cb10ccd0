// Plans for the real models' shapes, whose weights are never read.

#include <gtest/gtest.h>

#include "engine/commands/bench/synthetic_shapes.h"
#include "engine/load/card_choice.h"
#include "engine/load/memory_budget.h"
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
  EXPECT_THAT(text, testing::AnyOf(testing::HasSubstr("with cache.type q8_0"),
                                   testing::HasSubstr("with cache.type turbo4")));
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

// A layer's experts take 432 MiB, and there are 40 layers.
TEST_F(GpuPlanTest, AnExpertCacheLeavesTheExpertsInRamAndEveryLayerOnTheGpu) {
  const MemoryNeeds whole = plan(mixture_, {}, 48 * kGiga).memory.needs;
  const ModelPlan cached = plan(mixture_, {.expert_cache_bytes = 6 * kGiga}, 12 * kGiga);
  const MemoryNeeds& needs = cached.memory.needs;
  EXPECT_THAT(cached.notes, testing::IsEmpty());
  EXPECT_FALSE(needs.layout.is_split());
  EXPECT_EQ(needs.layout.step_tokens, 4096);
  // Each layer keeps 82 of its 256 experts, and two buffers take the other 174.
  EXPECT_EQ(needs.expert_cache_bytes, (40 * 82 + 2 * 174) * 432 * kMega / 256);
  EXPECT_EQ(needs.pinned_expert_bytes, 40 * 432 * kMega);
  EXPECT_EQ(needs.devices.back().weight_bytes, needs.pinned_expert_bytes);
  EXPECT_EQ(needs.devices[kMainDevice].weight_bytes,
            whole.weight_bytes - needs.pinned_expert_bytes + needs.expert_cache_bytes);
  EXPECT_EQ(needs.weight_bytes, whole.weight_bytes);
  EXPECT_LE(gpu_bytes_of(cached.memory), 12 * kGiga - 512 * kMega);

  const MemoryOptions half{.gpu_layers = 21, .expert_cache_bytes = kGiga};
  EXPECT_EQ(plan(mixture_, half, 12 * kGiga).memory.needs.pinned_expert_bytes, 20 * 432 * kMega);
}

TEST_F(GpuPlanTest, AnExpertCacheThatCannotWorkIsRefusedWithWhatWould) {
  const auto with_cache = [&](int64_t bytes) {
    return refusal(mixture_, {.expert_cache_bytes = bytes}, 12 * kGiga);
  };
  EXPECT_THAT(with_cache(432 * kMega - 1), testing::EndsWith("at least 432MiB"));
  EXPECT_EQ(with_cache(432 * kMega), "it fits");
  EXPECT_THAT(refusal(mixture_, {.cpu_expert_layers = 1, .expert_cache_bytes = kGiga}, 12 * kGiga),
              testing::HasSubstr("give only one of them"));

  const int offered = number_after("with engine.expert_cache", with_cache(12 * kGiga));
  const auto context_with = [&](int64_t mebibytes) {
    return plan(mixture_, {.expert_cache_bytes = mebibytes * kMega}, 12 * kGiga).memory.context;
  };
  EXPECT_GE(context_with(offered), kUsefulContext);
  EXPECT_LT(context_with(offered + 1), kUsefulContext);
  const std::string warning = plan(mixture_, {}, 12 * kGiga).notes.at(0).text();
  EXPECT_EQ(number_after("with engine.expert_cache", warning), offered);

  ram_bytes_ = 16 * kGiga;
  EXPECT_THAT(with_cache(6 * kGiga), testing::HasSubstr("does not fit in RAM"));
  EXPECT_THAT(with_cache(6 * kGiga), testing::EndsWith("in place of engine.expert_cache"));
}

TEST_F(GpuPlanTest, AnExpertCacheThatIsNotNeededChangesNothingAndSaysSo) {
  for (const gguf::File* file : {&mixture_, &bonsai_}) {
    const ModelPlan asked = plan(*file, {.expert_cache_bytes = 40 * 432 * kMega}, 48 * kGiga);
    EXPECT_EQ(asked.memory.pages, plan(*file, {}, 48 * kGiga).memory.pages);
    EXPECT_EQ(asked.memory.needs.devices.back().weight_bytes, 0);
    EXPECT_THAT(asked.notes.at(0).text(), testing::StartsWith("engine.expert_cache"));
  }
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

class SeveralGpusTest : public GpuPlanTest {
 protected:
  // The cards are given in the order in which they run, so the last is the main one.
  ModelPlan deal(const gguf::File& file, const std::vector<int64_t>& bytes,
                 const MemoryOptions& options = {}, const std::vector<double>& shares = {}) const {
    std::vector<DeviceMemory> devices;
    for (size_t i = 0; i < bytes.size(); ++i) {
      devices.push_back({test::kTestGpu, bytes[i], false, "cuda:" + std::to_string(i),
                         shares.empty() ? 0 : shares[i]});
    }
    std::rotate(devices.begin(), devices.end() - 1, devices.end());
    devices.push_back({cpu_device().info, ram_bytes_, false, kRam});
    return plan_model(file, options, {.kind = DraftKind::kAuto}, devices);
  }

  static std::string cards_of(const ModelPlan& plan) {
    return describe_cards(plan.memory.needs.layout, plan.memory.memory_names);
  }

  // The numbers of the cards that `auto` takes, and then those of the cards that it has measured.
  static std::string chosen(const gguf::File& file, const std::vector<int>& gigabytes) {
    const auto card = [](int index) {
      return Device{&drivers()[1], {.index = index, .step_tokens = 512}};
    };
    DeviceChoice choice{.device = card(0), .may_choose = true};
    for (int i = 1; i < std::ssize(gigabytes); ++i) choice.others.push_back(card(i));
    std::set<int> measured;
    const auto gauge = [&](const Device& device) {
      if (!device.is_gpu()) return 64 * kGiga;
      measured.insert(device.info.index);
      return gigabytes[device.info.index] * kGiga;
    };
    std::string text;
    for (const Device& each : choose_cards(choice, {file}, {gauge}))
      text += std::to_string(each.info.index);
    text += " of ";
    for (const int index : measured) text += std::to_string(index);
    return text;
  }
};

TEST_F(SeveralGpusTest, NoSharesGiveALargerPoolThanTheDealByMemory) {
  const std::vector<int64_t> bytes{8 * kGiga, 12 * kGiga};
  const ModelPlan plan = deal(bonsai_, bytes);
  ASSERT_EQ(plan.memory.needs.layout.stages.size(), 2U);
  int most_pages = 0;
  for (int first = 10; first < 50; ++first) {
    const std::vector<double> shares{static_cast<double>(first), 65.0 - first};
    const ModelPlan other = deal(bonsai_, bytes, {}, shares);
    EXPECT_EQ(other.memory.needs.layout.stages[0].layers, first);
    most_pages = std::max(most_pages, other.memory.pages);
  }
  EXPECT_EQ(plan.memory.pages, most_pages);
}

TEST_F(SeveralGpusTest, EachCardHoldsItsLayersAndTheirCache) {
  const std::vector<int64_t> bytes{6 * kGiga, 16 * kGiga, 10 * kGiga};
  const MemoryPlan plan = deal(mixture_, bytes).memory;
  const DeviceLayout& layout = plan.needs.layout;
  ASSERT_TRUE(layout.is_pipelined());
  EXPECT_LT(layout.stages[0].layers, layout.stages[2].layers);
  EXPECT_LT(layout.stages[2].layers, layout.stages[1].layers);
  const DeviceBytes taken = planned_bytes(plan, plan.memory_names);
  for (int i = 0; i < 3; ++i) {
    EXPECT_GT(plan.needs.devices[i].page_bytes, 0);
    EXPECT_LT(taken.on("cuda:" + std::to_string(i)), bytes[i]);
    EXPECT_GT(taken.on("cuda:" + std::to_string(i)), bytes[i] * 2 / 3);
  }
  EXPECT_EQ(taken.on(kRam), 0);
}

// llama.cpp counts the output head as a layer, so with 64 layers its first card gets 33.
TEST_F(SeveralGpusTest, SharesMeanWhatTheyDoInLlamaCpp) {
  const std::vector<int64_t> bytes{24 * kGiga, 24 * kGiga};
  EXPECT_EQ(cards_of(deal(bonsai_, bytes, {}, {1, 1})), "33 layers on cuda:0, 31 on cuda:1");
  EXPECT_EQ(cards_of(deal(bonsai_, bytes, {}, {1, 0})), "64 layers on cuda:0, 0 on cuda:1");
  EXPECT_EQ(cards_of(deal(bonsai_, bytes, {.gpu_layers = 40}, {3, 1})),
            "30 layers on cuda:0, 9 on cuda:1");
}

TEST_F(SeveralGpusTest, WhatNoCardHasRoomForGoesToTheCpuOrIsRefused) {
  const DeviceLayout layout = deal(mixture_, {8 * kGiga, 8 * kGiga}).memory.needs.layout;
  EXPECT_EQ(layout.card_stages().size(), 2U);
  EXPECT_GT(layout.cpu_expert_layers(), 0);
  EXPECT_LT(layout.cpu_expert_layers(),
            plan(mixture_, {}, 8 * kGiga).memory.needs.layout.cpu_expert_layers());
  const auto equally = [&] { deal(mixture_, {8 * kGiga, 24 * kGiga}, {.gpu_layers = 99}, {1, 1}); };
  EXPECT_THAT(equally, test::FailsWith("does not fit in the memory of cuda:0"));
  EXPECT_THAT(equally, test::FailsWith("without engine.tensor_split"));
  const ModelPlan plan = deal(bonsai_, {kGiga / 4, 24 * kGiga});
  EXPECT_EQ(cards_of(plan), "64 layers on cuda:1");
  EXPECT_EQ(plan.notes.at(0).text(), "cuda:0 gets no layers, so it is not used");
}

TEST_F(SeveralGpusTest, EachCardHasAnExpertCacheOfItsOwn) {
  const std::vector<int64_t> bytes{8 * kGiga, 9 * kGiga};
  const MemoryOptions options{.expert_cache_bytes = 4 * kGiga};
  const MemoryPlan plan = deal(mixture_, bytes, options).memory;
  EXPECT_NEAR(plan.needs.expert_cache_bytes, 8 * kGiga, 100 * kMega);
  EXPECT_EQ(plan.needs.devices.back().weight_bytes, 40 * 432 * kMega);
  EXPECT_FALSE(plan.needs.layout.is_pipelined());
  for (int first = 12; first < 30; ++first) {
    const std::vector<double> shares{static_cast<double>(first), 41.0 - first};
    EXPECT_GE(plan.pages * 1.03, deal(mixture_, bytes, options, shares).memory.pages);
  }

  const ModelPlan roomy =
      deal(mixture_, {24 * kGiga, 24 * kGiga}, {.expert_cache_bytes = 12 * kGiga}, {1, 1});
  EXPECT_TRUE(roomy.memory.needs.layout.is_pipelined());
  EXPECT_EQ(roomy.memory.needs.layout.step_tokens, 512);
}

TEST_F(SeveralGpusTest, AutoTakesAnotherCardOnlyIfItMust) {
  EXPECT_EQ(chosen(bonsai_, {12, 24, 24}), "0 of 0");
  EXPECT_EQ(chosen(bonsai_, {6, 24, 24}), "1 of 01");
  EXPECT_EQ(chosen(mixture_, {12, 8, 16}), "02 of 012");
  EXPECT_EQ(chosen(mixture_, {9, 8, 9}), "012 of 012");
  EXPECT_EQ(chosen(mixture_, {8, 0, 4}), "02 of 012");
}

}  // namespace
}  // namespace ternd
