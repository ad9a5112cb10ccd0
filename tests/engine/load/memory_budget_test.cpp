#include "engine/load/memory_budget.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace ternd {
namespace {

using testing::ElementsAre;

Claimant always_loaded(MemoryClaim claim) { return {{{kRam, claim}}}; }
Claimant on_demand(MemoryClaim claim) { return {{{kRam, claim}}, true}; }

std::vector<int64_t> shares_of(MemoryLimit limit, const std::vector<Claimant>& claimants) {
  std::vector<int64_t> shares;
  for (const DeviceBytes& allotment : divide_memory({{kRam, limit}}, claimants).allotments) {
    shares.push_back(allotment.on(kRam));
  }
  return shares;
}

TEST(MemoryBudget, CachesGrowEquallyAndWhatOneCannotUseGoesToTheOthers) {
  const std::vector claimants{always_loaded({10, 12, 20, 90}), on_demand({20, 22, 30, 90}),
                              always_loaded({1, 2, 2, 4})};
  EXPECT_THAT(shares_of({100}, claimants), ElementsAre(43, 53, 4));
  EXPECT_THAT(shares_of({110, 10}, claimants), ElementsAre(43, 53, 4));
  EXPECT_THAT(shares_of({1000}, claimants), ElementsAre(90, 90, 4));
}

TEST(MemoryBudget, EachGetsAUsefulCacheBeforeAnyGetsMore) {
  EXPECT_THAT(shares_of({52}, {always_loaded({10, 11, 20, 90}), always_loaded({10, 39, 60, 90})}),
              ElementsAre(12, 40));
}

TEST(MemoryBudget, ModelsThatDoNotFitTogetherLeaveRoomForTheLargestOnDemandOne) {
  EXPECT_THAT(shares_of({100}, {always_loaded({10, 20, 30, 90}), on_demand({50, 55, 60, 200}),
                                on_demand({30, 35, 38, 200})}),
              ElementsAre(40, 60, 38));
}

TEST(MemoryBudget, TheReserveGivesWayBeforeAModelDoes) {
  EXPECT_THAT(shares_of({100, 10}, {always_loaded({96, 99, 99, 99})}), ElementsAre(98));
  const std::vector too_many(2, always_loaded({60, 60, 60, 60}));
  EXPECT_FALSE(divide_memory({{kRam, {100}}}, too_many).fits);
}

TEST(MemoryBudget, EachDeviceIsDividedAmongThoseThatUseIt) {
  const std::vector<Claimant> claimants{{{{"cuda:0", {4, 5, 6, 50}}, {kRam, {0, 0, 16, 16}}}},
                                        always_loaded({10, 12, 20, 90})};
  const Division division = divide_memory({{"cuda:0", {12}}, {kRam, {64}}}, claimants);
  EXPECT_THAT(division.allotments, ElementsAre(DeviceBytes{{{"cuda:0", 12}, {kRam, 16}}},
                                               DeviceBytes{{{"cuda:0", 0}, {kRam, 48}}}));
}

}  // namespace
}  // namespace ternd
