#include "server/pictures/decoding_room.h"

#include <gtest/gtest.h>

#include <atomic>
#include <future>
#include <stdexcept>
#include <thread>
#include <vector>

namespace ternd::pictures {
namespace {

TEST(DecodingRoom, HoldsOnePictureOfATenantAndNoMorePixelsThanItHas) {
  DecodingRoom room(10);
  std::atomic<int> pixels = 0;
  std::atomic<int> inside[4] = {};
  std::atomic<int> decoded = 0;
  {
    std::vector<std::jthread> threads;
    for (int thread = 0; thread < 8; ++thread) {
      threads.emplace_back([&, tenant = thread % 4] {
        for (int size = 1; size <= 10; ++size) {
          room.run(std::to_string(tenant), size, {}, [&] {
            EXPECT_EQ(++inside[tenant], 1);
            EXPECT_LE(pixels += size, 10);
            std::this_thread::yield();
            pixels -= size;
            --inside[tenant];
            ++decoded;
          });
        }
      });
    }
  }
  EXPECT_EQ(decoded, 80);
}

TEST(DecodingRoom, ATenantThatWaitsForItselfHoldsUpNoOtherAndCanLeave) {
  DecodingRoom room(10);
  std::stop_source gone;
  room.run("a", 4, {}, [&] {
    auto second = std::async(std::launch::async, [&] {
      return room.run("a", 6, gone.get_token(), [] { ADD_FAILURE(); });
    });
    EXPECT_TRUE(room.run("b", 6, {}, [] {}));
    gone.request_stop();
    EXPECT_FALSE(second.get());
  });
  EXPECT_THROW(room.run("a", 10, {}, [] { throw std::runtime_error("damaged"); }),
               std::runtime_error);
  EXPECT_TRUE(room.run("a", 10, {}, [] {}));
}

}  // namespace
}  // namespace ternd::pictures
