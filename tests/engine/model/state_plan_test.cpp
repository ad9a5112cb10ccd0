// The sizes and counts are what `ternd inspect` and `ternd check-config` reported before there was
// a StatePlan. The offsets follow from the sizes of the layers before.

#include "engine/model/state_plan.h"

#include <gmock/gmock.h>

#include <tuple>

namespace ternd {
namespace {

// Every `interval`th layer is attention, and those from `split` on are in stage 1.
std::vector<StateNeed> hybrid_needs(int layers, int interval, const KvLayout& cache,
                                    const StateLayout& delta_net, int split = INT32_MAX) {
  std::vector<StateNeed> needs(layers);
  for (int layer = 0; layer < layers; ++layer) {
    needs[layer] = (layer + 1) % interval == 0 ? StateNeed{.cache = cache}
                                               : StateNeed{.blocks = delta_net.blocks()};
    needs[layer].stage = layer >= split ? 1 : 0;
  }
  return needs;
}

auto figures_of(const StatePlan& plan) {
  return std::tuple(plan.page_bytes, plan.state_pages, plan.lead_pages, plan.tail_pages);
}

auto place_of(const StatePart& part) {
  return std::tuple(part.cache_offset, part.first_tile, part.first_block);
}

TEST(StatePlan, GivesTheRealModelsTheirPages) {
  using enum CacheType;
  const auto bonsai = [](CacheType type) {
    return figures_of(plan_state(hybrid_needs(64, 4, {4, 256, type, type}, {16, 48}), 1));
  };
  EXPECT_EQ(bonsai(kF16), std::tuple(4194304, 38, 0, 0));
  EXPECT_EQ(bonsai(kQ8_0), std::tuple(2228224, 71, 0, 0));
  EXPECT_EQ(bonsai(kTurbo3), std::tuple(802816, 196, 1, 3));
  const auto qwen = [](CacheType type) {
    return figures_of(plan_state(hybrid_needs(40, 4, {2, 256, type, type}, {16, 32}), 1));
  };
  EXPECT_EQ(qwen(kF16), std::tuple(1310720, 51, 0, 0));
  EXPECT_EQ(qwen(kQ8_0), std::tuple(696320, 97, 0, 0));
  EXPECT_EQ(qwen(kTurbo3), std::tuple(250880, 270, 1, 3));
}

// Four layers, whose attention takes 12,800 bytes and 4 tiles and whose recurrence takes 25 blocks.
// An MTP head follows them, with a q8_0 cache and one block.
StatePlan tiny_turbo_plan(int stages) {
  using enum CacheType;
  std::vector<StateNeed> needs =
      hybrid_needs(4, 2, {2, 128, kTurbo3, kTurbo3}, {2, 6}, stages > 1 ? 2 : 4);
  needs.push_back({stages - 1, {2, 128, kQ8_0, kQ8_0}, 1});
  return plan_state(needs, stages);
}

TEST(StatePlan, EachPartFollowsThoseBeforeIt) {
  const StatePlan plan = tiny_turbo_plan(1);
  EXPECT_EQ(figures_of(plan), std::tuple(60416, 17, 1, 2));
  EXPECT_EQ(place_of(plan.parts[1]), std::tuple(0, 0, 0));
  EXPECT_EQ(place_of(plan.parts[2]), std::tuple(12800, 0, 25));
  EXPECT_EQ(place_of(plan.parts[3]), std::tuple(12800, 4, 0));
  EXPECT_EQ(place_of(plan.parts[4]), std::tuple(25600, 0, 50));

  // Three blocks fit in a page, so the head's block 50 is the third in the seventeenth page.
  std::vector<PageId> state(17);
  state.back() = 5;
  EXPECT_EQ(plan.parts[4].block({{}, 60416, 6}, state, 0).offset, 5 * 60416 + 2 * 16384);
}

TEST(StatePlan, EachStageStartsAtZeroAndTheCountsOfPagesStay) {
  const StatePlan plan = tiny_turbo_plan(2);
  EXPECT_EQ(figures_of(plan), std::tuple(80384, 17, 1, 2));
  EXPECT_THAT(plan.stage_page_bytes, testing::ElementsAre(32768, 47616));
  EXPECT_EQ(place_of(plan.parts[2]), std::tuple(0, 0, 0));
  EXPECT_EQ(place_of(plan.parts[4]), std::tuple(12800, 0, 25));
}

}  // namespace
}  // namespace ternd
