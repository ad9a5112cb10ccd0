#include "server/http/workers.h"

#include <gtest/gtest.h>

#include <latch>

namespace ternd::http {
namespace {

TEST(Workers, OwnersTakeTurnsHoweverLongTheirQueues) {
  std::string order;
  std::latch all_posted(1);
  {
    Workers workers(1, 1);
    workers.post("a", [&] { all_posted.wait(); });
    for (const char owner : std::string("aaabbc")) {
      workers.post({owner}, [&order, owner] { order += owner; });
    }
    all_posted.count_down();
  }
  EXPECT_EQ(order, "bcabaa");
}

}  // namespace
}  // namespace ternd::http
