#include "server/http/quota.h"

#include <gtest/gtest.h>

#include <optional>

namespace ternd::http {
namespace {

TEST(Quota, EachOwnerHasItsOwnBytes) {
  Quota quota(10);
  Quota::Hold first(quota, "a");
  EXPECT_TRUE(first.try_take(10));
  EXPECT_FALSE(Quota::Hold(quota, "a").try_take(1));
  EXPECT_TRUE(Quota::Hold(quota, "b").try_take(10));
}

TEST(Quota, FreedBytesGoToThoseThatStillWaitAndFit) {
  Quota quota(10);
  Quota::Hold holder(quota, "a");
  holder.resize(11);
  std::string woken;
  std::optional<Quota::Hold> leaver(std::in_place, quota, "a");
  Quota::Hold large(quota, "a");
  Quota::Hold empty(quota, "a");
  leaver->take_in_turn(1, [&] { woken += "leaver "; });
  large.take_in_turn(8, [&] { woken += "large "; });
  empty.take_in_turn(0, [&] { woken += "empty "; });
  leaver.reset();
  holder.resize(3);
  EXPECT_EQ(woken, "empty ");
  EXPECT_TRUE(large.is_waiting());
  holder.resize(2);
  EXPECT_EQ(woken, "empty large ");
  EXPECT_FALSE(holder.try_take(1));
}

}  // namespace
}  // namespace ternd::http
