#include "server/api/responses/store.h"

#include <gtest/gtest.h>

#include <random>

namespace ternd::api::responses {
namespace {

constexpr size_t kStoreBytes = 1 << 20;
constexpr double kStoreSeconds = 100;

// A response that adds one item, named as it is, to the conversation of `previous`.
StoredResponse turn(const std::string& id, size_t bytes, const StoredResponse* previous = nullptr) {
  StoredResponse response{.id = id, .json = "{}"};
  if (previous != nullptr) response.items = previous->items;
  response.items.push_back(
      std::make_shared<const StoredItem>(StoredItem{id, std::string(bytes, 'x')}));
  return response;
}

TEST(ResponseStore, AConversationHoldsEachItemOnce) {
  Store store(kStoreBytes, kStoreSeconds);
  ASSERT_TRUE(store.add("a", turn("0", 10'000)));
  for (int i = 1; i < 50; ++i) {
    const auto previous = store.find("a", std::to_string(i - 1));
    ASSERT_TRUE(store.add("a", turn(std::to_string(i), 10'000, previous.get())));
  }
  EXPECT_NE(store.find("a", "0"), nullptr);
  EXPECT_GT(store.bytes(), 500'000u);
  EXPECT_LT(store.bytes(), 600'000u);
}

TEST(ResponseStore, AnItemLastsAsLongAsAnyResponseThatHasIt) {
  Store store(kStoreBytes, kStoreSeconds);
  store.add("a", turn("first", 10));
  store.add("a", turn("second", 10, store.find("a", "first").get()));
  EXPECT_TRUE(store.erase("a", "first"));
  EXPECT_NE(store.find_item("a", "first"), nullptr);
  EXPECT_EQ(store.find_item("b", "first"), nullptr);
  EXPECT_TRUE(store.erase("a", "second"));
  EXPECT_EQ(store.find_item("a", "first"), nullptr);
  EXPECT_EQ(store.bytes(), 0u);
}

TEST(ResponseStore, AnyTenantsRequestFreesWhatHasExpired) {
  Store store(kStoreBytes, kStoreSeconds);
  const Store::Clock::time_point start;
  store.add("a", turn("old", 10), start);
  EXPECT_NE(store.find("a", "old", start + std::chrono::seconds(99)), nullptr);
  EXPECT_EQ(store.find("b", "other", start + std::chrono::seconds(100)), nullptr);
  EXPECT_EQ(store.bytes(), 0u);
}

TEST(ResponseStore, NoLoadTakesWhatATenantHoldsWithinAnEqualShare) {
  Store store(kStoreBytes, kStoreSeconds);
  ASSERT_TRUE(store.add("modest", turn("kept", kStoreBytes / 3 - 1000)));
  std::mt19937 random(1);
  int accepted = 0;
  for (int i = 0; i < 500; ++i) {
    const std::string tenant = random() % 2 == 0 ? "a" : "b";
    const std::string id = std::to_string(i);
    const size_t bytes = random() % (i % 10 == 0 ? kStoreBytes : kStoreBytes / 20);
    const bool is_stored = store.add(tenant, turn(id, bytes));
    accepted += is_stored ? 1 : 0;
    ASSERT_TRUE(is_stored || bytes > kStoreBytes / 3 - 1000);
    ASSERT_EQ(store.find(tenant, id) != nullptr, is_stored);
    ASSERT_LE(store.bytes(), kStoreBytes);
    ASSERT_NE(store.find("modest", "kept"), nullptr);
  }
  EXPECT_LT(accepted, 500);
}

}  // namespace
}  // namespace ternd::api::responses
