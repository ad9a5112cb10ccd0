#include "kernels/cpu/thread_pool.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <chrono>
#include <latch>
#include <stdexcept>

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

// Gives the thread that ran each of many tasks, in a loop that a new thread begins.
std::vector<int> threads_of_other_loop(ThreadPool& pool, bool is_in_background) {
  std::vector<int> threads(64, -1);
  std::thread([&] {
    if (is_in_background) ThreadPool::put_caller_in_background();
    pool.for_each(64, [&](int task, int thread) { threads[task] = thread; });
  }).join();
  return threads;
}

TEST(ThreadPool, RunsALoopOnItsCallerAloneWhileAnotherHasTheWorkers) {
  ThreadPool pool(3);
  for (const bool is_in_background : {false, true}) {
    pool.for_each(2, [&](int task, int /*thread*/) {
      if (task == 1) return;
      EXPECT_THAT(threads_of_other_loop(pool, is_in_background), testing::Each(0));
    });
  }
}

TEST(ThreadPool, GivesIdleWorkersToALoopInTheBackground) {
  ThreadPool pool(2);
  std::vector<int> threads(2);
  std::thread([&] {
    ThreadPool::put_caller_in_background();
    std::latch both_inside(2);
    pool.for_each(2, [&](int task, int thread) {
      threads[task] = thread;
      both_inside.arrive_and_wait();
    });
  }).join();
  EXPECT_THAT(threads, testing::UnorderedElementsAre(0, 1));
}

// Each thread holds one task. That of `guilty` throws, or all of them if it is none.
void fail_on_thread(ThreadPool& pool, int guilty, std::atomic<int>& finished) {
  std::latch all_inside(pool.threads());
  pool.for_each(pool.threads(), [&](int /*task*/, int thread) {
    all_inside.arrive_and_wait();
    if (thread == guilty || guilty < 0) throw std::length_error("a task failed");
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    ++finished;
  });
}

TEST(ThreadPool, GivesTheCallerATasksExceptionOnceTheOthersHaveEnded) {
  constexpr int kThreads = 3;
  ThreadPool pool(kThreads);
  for (const int guilty : {0, 2, -1}) {
    std::atomic<int> finished = 0;
    EXPECT_THROW(fail_on_thread(pool, guilty, finished), std::length_error);
    EXPECT_EQ(finished, guilty < 0 ? 0 : kThreads - 1);

    std::vector<int> calls(100);
    pool.for_each(100, [&](int task, int /*thread*/) { ++calls[task]; });
    EXPECT_THAT(calls, testing::Each(1));
  }
}

}  // namespace
}  // namespace ternd::cpu
