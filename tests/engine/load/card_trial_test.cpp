#include "engine/load/card_trial.h"

#include <gmock/gmock.h>

#include "engine/load/memory_budget.h"
#include "tests/support/errors.h"
#include "tests/support/lone_sequence.h"

namespace ternd {
namespace {

class CardTrialTest : public testing::Test {
 protected:
  static constexpr int64_t kReserve = int64_t{512} << 20;

  static auto having(int64_t bytes) {
    return [bytes](const Device&) { return bytes; };
  }

  // The warning, or nothing if the model gets the card.
  std::string judge(CardTrial& trial, const std::string& name,
                    const MemoryOptions& memory = {}) const {
    return trial.judge(name, choice_, {tiny_.file(), memory}).value_or("").text();
  }

  const test::TinyFile tiny_{"llama", "Q8_0", "plain"};
  DeviceChoice choice_{{&drivers()[2], {.name = "Card", .step_tokens = 512}}};
};

TEST_F(CardTrialTest, AModelMustFitWholeBesideThoseBeforeIt) {
  int checks = 0;
  CardTrial small(having(kReserve + (1 << 20)), [&](const Device&) { ++checks; });
  EXPECT_THAT(judge(small, "a"),
              testing::HasSubstr("the whole model does not fit on vulkan:0 (Card)"));
  EXPECT_EQ(checks, 0);

  CardTrial large(having(kReserve + (100 << 20)), [&](const Device&) { ++checks; });
  EXPECT_NE(judge(large, "a", {.gpu_layers = 1}), "");
  EXPECT_EQ(judge(large, "a"), "");
  EXPECT_NE(judge(large, "b"), "");
  EXPECT_EQ(judge(large, "a"), "");
  EXPECT_EQ(checks, 1);
}

TEST_F(CardTrialTest, ASecondCardTakesTheModelThatTheFirstHasNoRoomFor) {
  choice_.others = {{&drivers()[2], {.index = 1, .name = "Other", .step_tokens = 512}}};
  choice_.may_choose = true;
  std::vector<int> checked;
  CardTrial trial(having(kReserve + (100 << 20)),
                  [&](const Device& card) { checked.push_back(card.info.index); });
  EXPECT_EQ(judge(trial, "a"), "");
  EXPECT_THAT(checked, testing::ElementsAre(0));
  EXPECT_EQ(judge(trial, "b"), "");
  EXPECT_THAT(checked, testing::ElementsAre(0, 1));
  EXPECT_NE(judge(trial, "c"), "");
}

TEST_F(CardTrialTest, ACardThatFailsItsChecksGetsNoModel) {
  CardTrial trial(having(int64_t{8} << 30), [](const Device&) { fail("a sum is wrong"); });
  EXPECT_EQ(judge(trial, "a"), "the CPU is in use: a sum is wrong");
  EXPECT_EQ(judge(trial, "b"), "the CPU is in use: a sum is wrong");
}

TEST(IntegratedGpu, ItsMemoryIsTheRamThatTheCpuHasToo) {
  const test::TinyFile tiny("llama", "Q8_0", "plain");
  constexpr int64_t kRamBytes = int64_t{1} << 30;
  const auto plan = [&](const MemoryOptions& memory, int64_t reach) {
    const DeviceMemory devices[] = {
        {{.shares_ram = true, .bytes = reach, .step_tokens = 256}, kRamBytes},
        {cpu_device().info, kRamBytes}};
    return plan_model(tiny.file(), memory, {}, devices).memory;
  };
  const std::string names[] = {kRam, kRam};
  const MemoryPlan split = plan({.gpu_layers = 2, .ram_tier = {kRamBytes, true}}, kRamBytes);
  EXPECT_TRUE(split.needs.layout.is_split());
  EXPECT_EQ(split.ram_tier_pages, 0);
  const int64_t taken = planned_bytes(split, names).on(kRam);
  EXPECT_GT(taken, split.needs.weight_bytes + split.pages * split.needs.state.page_bytes);
  EXPECT_LT(taken, kRamBytes * 3 / 5);
  // Either half of this cache would fit alone.
  EXPECT_THAT([&] { plan({.cache_bytes = kRamBytes * 5 / 4, .gpu_layers = 2}, kRamBytes); },
              test::FailsWith("does not fit in memory"));
  EXPECT_LE(planned_bytes(plan({}, 200 << 20), names).on(kRam), 200 << 20);
}

}  // namespace
}  // namespace ternd
