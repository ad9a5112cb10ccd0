#include "kernels/cpu/thread_pool.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <chrono>
#include <latch>

namespace ternd::cpu {
namespace {

TEST(ThreadPool, RunsEachTaskOnceInLoopAfterLoop) {
  for (const int threads : {1, 2, 5}) {
    ThreadPool pool(threads);
    for (int loop = 0; loop < 2000; ++loop) {
      std::vector<int> calls(loop % 23);
      pool.for_each(static_cast<int>(calls.size()),
                    [&](int task, int /*thread*/) { ++calls[task]; });
      ASSERT_THAT(calls, testing::Each(1));
    }
  }
}

TEST(ThreadPool, WakesEverySleepingWorker) {
  constexpr int kThreads = 4;
  ThreadPool pool(kThreads);
  for (int loop = 0; loop < 3; ++loop) {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    std::latch all_inside(kThreads);
    std::vector<int> threads(kThreads);
    pool.for_each(kThreads, [&](int task, int thread) {
      threads[task] = thread;
      all_inside.arrive_and_wait();
    });
    EXPECT_THAT(threads, testing::UnorderedElementsAre(0, 1, 2, 3));
  }
}

}  // namespace
}  // namespace ternd::cpu
