#include "kernels/gpu/work_plan.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <vector>

namespace ternd::gpu::flash {
namespace {

// An H100 with two key heads of eight query heads each.
constexpr Resources kLargeDevice{.group = 8, .blocks = 132, .spare_partials = 16000};

void add_rows(Batch& batch, Position first, int rows) {
  batch.add_run(first, std::vector<Token>(rows), {}, 0);
}

TEST(AttentionPlan, OneDeepStreamFillsALargeDevice) {
  Batch batch;
  add_rows(batch, 32768, 1);
  WorkPlan plan;
  plan.make(batch, kLargeDevice);
  EXPECT_EQ(plan.tasks().size(), 32768 / kTileTokens + 1);
}

TEST(AttentionPlan, ADeepStreamIsStillSplitBesideADeepPrompt) {
  Batch batch;
  add_rows(batch, 200000, 511);
  add_rows(batch, 262143, 1);
  WorkPlan plan;
  plan.make(batch, kLargeDevice);
  const auto is_the_stream = [](const Task& task) { return task.place.position == 262143; };
  EXPECT_GE(std::ranges::count_if(plan.tasks(), is_the_stream), 16);
}

TEST(AttentionPlan, CoversEveryTileOnceWithinItsMemory) {
  std::mt19937 random;
  const auto up_to = [&](int most) { return static_cast<int>(1 + random() % most); };
  WorkPlan plan;
  for (int trial = 0; trial < 40; ++trial) {
    Batch batch;
    for (int run = up_to(8); run > 0; --run) {
      add_rows(batch, up_to(1 << up_to(18)) - 1, up_to(1 << up_to(8)));
    }
    const Resources resources{up_to(9), up_to(340), up_to(1 << up_to(15)) - 1,
                              trial % 2 == 0 ? kNarrowTask : kWideTask};
    plan.make(batch, resources);
    const auto rows = static_cast<int>(batch.tokens.size());
    std::vector<int> tiles(static_cast<size_t>(rows) * resources.group);
    for (const Task& task : plan.tasks()) {
      ASSERT_LE(task.first_partial + task.queries, std::ssize(tiles) + resources.spare_partials);
      ASSERT_LT(task.place.spill, WorkPlan::most_spills(rows, static_cast<int>(batch.runs.size())));
      for (int i = 0; i < task.queries; ++i) {
        tiles[task.first_query + i] += task.end_tile - task.first_tile;
      }
    }
    for (size_t query = 0; query < tiles.size(); ++query) {
      ASSERT_EQ(tiles[query], batch.positions[query / resources.group] / kTileTokens + 1);
    }
  }
}

TEST(AttentionPlan, AWindowsWorkDoesNotGrowWithDepth) {
  Batch batch;
  add_rows(batch, 100'000, 1);
  Resources resources = kLargeDevice;
  resources.window = 1024;
  WorkPlan plan;
  plan.make(batch, resources);
  EXPECT_EQ(plan.tasks().size(), 1024 / kTileTokens + 1);
  for (const Task& task : plan.tasks()) {
    EXPECT_EQ(task.first_page, (100'000 - 1023) / kPageTokens);
    EXPECT_EQ(task.first_tile, (100'000 - 1023) / kTileTokens + task.span);
  }
}

}  // namespace
}  // namespace ternd::gpu::flash
