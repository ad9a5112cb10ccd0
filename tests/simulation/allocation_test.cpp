#include <gtest/gtest.h>

#include <cstdlib>
#include <deque>
#include <new>

#include "engine/scheduler/run_step.h"
#include "tests/support/fake_runner.h"

namespace {

thread_local int64_t allocations = 0;

}  // namespace

// The sanitizers replace every form of `new`, so each that can reach the `delete` below is here.
void* operator new(size_t bytes, const std::nothrow_t&) noexcept {
  ++allocations;
  return std::malloc(bytes == 0 ? 1 : bytes);
}

void* operator new(size_t bytes) {
  if (void* memory = operator new(bytes, std::nothrow)) return memory;
  throw std::bad_alloc();
}

void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t) noexcept { std::free(memory); }

namespace ternd::test {
namespace {

class AllocationTest : public testing::TestWithParam<std::pair<int, int>> {};

TEST_P(AllocationTest, StepsAllocateNothingOnceTheCacheIsFull) {
  const RunnerLimits limits{.pages = 90,
                            .state_pages = GetParam().first,
                            .context = 2048,
                            .step_tokens = 8,
                            .vocabulary = 100,
                            .host_pages = GetParam().second};
  FakeRunner runner(limits);
  Scheduler scheduler(limits, 3);
  std::deque<Sequence> sequences;
  const auto add = [&](int prompt_length) {
    const auto id = static_cast<uint32_t>(sequences.size());
    const GenerationRequest request{.prompt = random_tokens(prompt_length, id),
                                    .max_tokens = 500,
                                    .sampling = {.repeat_penalty = 1.1F, .presence_penalty = 1}};
    scheduler.add(sequences.emplace_back(id, request, limits, 0));
  };
  double now = 0;
  const auto run = [&](int steps) {
    for (int i = 0; i < steps; ++i) {
      ASSERT_TRUE(scheduler.prepare(now));
      for (Sequence* sequence : run_step(scheduler, runner, [&] { return now += 0.001; })) {
        sequence->output.tokens.clear();
      }
    }
  };
  for (int i = 0; i < 12; ++i) add(500);
  while (scheduler.stats().running + scheduler.stats().waiting > 0) run(1);
  for (const int length : {10, 10, 1500, 10, 10}) add(length);
  run(20);

  const int64_t evictions = scheduler.cache().evictions();
  const int64_t before = allocations;
  run(400);
  EXPECT_EQ(allocations, before);
  EXPECT_GT(before, 0);
  EXPECT_GT(scheduler.cache().evictions(), evictions);
  EXPECT_GT(sequences[14].generated(), 0);
}

INSTANTIATE_TEST_SUITE_P(StateAndHostPages, AllocationTest,
                         testing::Values(std::pair(0, 0), std::pair(3, 0), std::pair(3, 30)));

}  // namespace
}  // namespace ternd::test
