#include "engine/load/memory_plan.h"

#include <gtest/gtest.h>

#include "tests/support/errors.h"

namespace ternd {
namespace {

using test::FailsWith;

constexpr int64_t kMiB = 1 << 20;
constexpr int64_t kGiB = 1 << 30;

MemoryPlan plan_on_cpu(const DeviceNeeds& model, int state_pages, int context,
                       const MemoryOptions& options, int64_t available_bytes) {
  const MemoryNeeds needs{.devices = {model},
                          .state = {.page_bytes = model.page_bytes, .state_pages = state_pages}};
  const DeviceMemory cpu{{.shares_ram = true}, available_bytes};
  return plan_memory(needs, context, options, {&cpu, 1});
}

// A model of 4 GiB whose context of 32,768 tokens takes 4 GiB more.
MemoryPlan plan(const MemoryOptions& options, int64_t available_bytes) {
  return plan_on_cpu(
      {.weight_bytes = 4 * kGiB - 64 * kMiB, .scratch_bytes = 64 * kMiB, .page_bytes = 8 * kMiB}, 0,
      32768, options, available_bytes);
}

auto planning(const MemoryOptions& options, int64_t available_bytes) {
  return [=] { plan(options, available_bytes); };
}

TEST(MemoryPlan, ThePoolTakesWhatIsFreeLessAReserve) {
  const MemoryPlan roomy = plan({}, 20 * kGiB);
  EXPECT_EQ(roomy.context, 32768);
  EXPECT_EQ(roomy.pages * 8 * kMiB, 14 * kGiB);
  EXPECT_EQ(plan({.reserve_bytes = 6 * kGiB}, 20 * kGiB).pages * 8 * kMiB, 10 * kGiB);
}

TEST(MemoryPlan, TheDefaultContextShrinksToThePool) {
  EXPECT_EQ(plan({}, 7 * kGiB).context, 16384);
  EXPECT_EQ(plan({}, 4 * kGiB + 64 * kMiB).context, 512);
  EXPECT_EQ(plan({.cache_bytes = kGiB}, 20 * kGiB).context, 8192);
  EXPECT_EQ(plan({.cache_tokens = 256}, 20 * kGiB).context, 256);
}

TEST(MemoryPlan, AContextThatWasAskedForNeverShrinks) {
  const MemoryPlan tight = plan({.context = 32768}, 8 * kGiB);
  EXPECT_EQ(tight.context, 32768);
  EXPECT_EQ(tight.pages, 512);
  EXPECT_THAT(planning({.context = 32768}, 7 * kGiB),
              FailsWith("it needs 4096 MiB, and 4096 MiB for a cache of 32768 tokens, but 7168 MiB "
                        "is available; lower model.context"));
}

TEST(MemoryPlan, ThePoolStaysWithinTheDevicesLargestAllocation) {
  const auto plan_on_arc = [](const MemoryOptions& options) {
    const MemoryNeeds needs{.devices = {{.weight_bytes = 4 * kGiB, .page_bytes = 32 * kMiB}},
                            .state = {.page_bytes = 32 * kMiB}};
    const DeviceMemory card{{.largest_allocation = 4 * kGiB - 8192}, 16 * kGiB};
    return plan_memory(needs, 32768, options, {&card, 1});
  };
  EXPECT_EQ(plan_on_arc({}).pages, 127);
  EXPECT_EQ(plan_on_arc({}).context, 8128);
  EXPECT_EQ(plan_on_arc({.context = 8128}).context, 8128);
  EXPECT_THAT([&] { plan_on_arc({.context = 16384}); },
              FailsWith("a cache of 16384 tokens takes 8192 MiB, but the GPU allows only 4096 MiB "
                        "in one allocation; lower model.context"));
}

TEST(MemoryPlan, TheTighterCapDecides) {
  EXPECT_EQ(plan({.cache_bytes = kGiB, .cache_tokens = 1000}, 20 * kGiB).pages, 16);
  EXPECT_EQ(plan({.cache_bytes = kGiB, .cache_tokens = 100000}, 20 * kGiB).pages, 128);
}

TEST(MemoryPlan, RecurrentStateSharesTheBudget) {
  const auto hybrid = [](const MemoryOptions& options) {
    return plan_on_cpu({.page_bytes = 4 * kMiB}, 38, 262144, options, 20 * kGiB);
  };
  const MemoryPlan by_bytes = hybrid({.cache_bytes = kGiB});
  EXPECT_EQ(by_bytes.pages, 256);
  EXPECT_EQ(by_bytes.context, (256 - 38) * 64);
  const MemoryPlan by_tokens = hybrid({.cache_tokens = 4096, .slots = 3});
  EXPECT_EQ(by_tokens.pages, 64 + 3 * 2 * 38);
  EXPECT_EQ(by_tokens.context, 4096);
  EXPECT_THAT([&] { hybrid({.context = 16384, .cache_bytes = kGiB}); },
              FailsWith("takes 1176 MiB"));
}

TEST(MemoryPlan, RefusalsNameTheSettingAtFault) {
  EXPECT_THAT(planning({}, 3 * kGiB), FailsWith("use a smaller model"));
  EXPECT_THAT(planning({.cache_bytes = 17 * kGiB}, 20 * kGiB), FailsWith("lower cache.memory"));
  EXPECT_THAT(planning({.cache_tokens = 1 << 20}, 20 * kGiB), FailsWith("lower cache.tokens"));
  EXPECT_THAT(planning({.reserve_bytes = 17 * kGiB}, 20 * kGiB),
              FailsWith("17408 MiB is reserved"));
  EXPECT_THAT(planning({.context = 4096, .cache_tokens = 1024}, 20 * kGiB),
              FailsWith("cache.tokens 1024 is less than the context"));
  EXPECT_THAT(planning({.context = 32768, .cache_bytes = kGiB}, 20 * kGiB),
              FailsWith("cache.memory is 1024 MiB, but a context of 32768 tokens takes 4096 MiB"));
}

}  // namespace
}  // namespace ternd
