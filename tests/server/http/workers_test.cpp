#include "server/http/workers.h"

#include <gtest/gtest.h>

#include <atomic>
#include <latch>

namespace ternd::http {
namespace {

TEST(Workers, OwnersTakeTurnsHoweverLongTheirQueues) {
  std::string order;
  std::latch all_posted(1);
  {
    Workers workers({.shared = 1, .per_owner = 1, .all = 1});
    workers.post("a", [&] { all_posted.wait(); });
    for (const char owner : std::string("aaabbc")) {
      workers.post({owner}, [&order, owner] { order += owner; });
    }
    all_posted.count_down();
  }
  EXPECT_EQ(order, "bcabaa");
}

TEST(Workers, LargeTasksAreFewAndHoldUpNoSmallOne) {
  std::latch release(1);
  std::latch two_large_and_three_small(5);
  std::atomic<int> large_started = 0;
  std::atomic<int> of_a = 0;
  Workers workers({.large = 2});
  for (const char owner : std::string("aabc")) {
    const auto task = [&, owner] {
      of_a += owner == 'a' ? 1 : 0;
      if (++large_started <= 2) two_large_and_three_small.count_down();
      release.wait();
    };
    workers.post({owner}, task, true);
  }
  for (const char owner : std::string("abc")) {
    workers.post({owner}, [&] { two_large_and_three_small.count_down(); });
  }
  two_large_and_three_small.wait();
  EXPECT_EQ(large_started, 2);
  EXPECT_EQ(of_a, 1);
  release.count_down();
}

}  // namespace
}  // namespace ternd::http
