#include "engine/disk/model_store.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <mutex>
#include <semaphore>
#include <thread>

#include "engine/disk/disk_tier.h"
#include "tests/support/files.h"

namespace ternd {
namespace {

class ModelStoreTest : public testing::Test {
 protected:
  std::shared_ptr<DiskTier> start_tier() {
    return std::make_shared<DiskTier>(
        DiskTierOptions{.folder = folder_ / "pages",
                        .limits = {.bytes = 1 << 20},
                        .outage = std::chrono::milliseconds(20),
                        .on_change = [this](const std::string& cause) {
                          const std::lock_guard lock(mutex_);
                          causes_.push_back(cause);
                        }});
  }

  std::unique_ptr<PageStore> open(const std::shared_ptr<DiskTier>& tier, const char* binding) {
    const std::string name = "\xff" + std::string(5000, 'n');  // no label could hold it as it is
    auto store = open_model_store(tier, {name, sha256_of(binding), 4096});
    store->set_on_result([this] { woken_.release(); });
    return store;
  }

  bool outcome(PageStore& store) {
    woken_.acquire();
    std::vector<DiskResult> results;
    store.take_results(results);
    return results.at(0).succeeded;
  }

  bool write(PageStore& store, std::byte value) {
    std::ranges::fill(store.slot(0), value);
    store.write(0, key_, std::nullopt, {"tenant"});
    return outcome(store);
  }

  std::optional<std::byte> read(PageStore& store) {
    store.read(1, key_);
    return outcome(store) ? std::optional(store.slot(1).back()) : std::nullopt;
  }

  std::vector<std::string> await_changes(size_t count) {
    for (;; std::this_thread::sleep_for(std::chrono::milliseconds(1))) {
      const std::lock_guard lock(mutex_);
      if (causes_.size() >= count) return causes_;
    }
  }

  test::TemporaryFolder folder_;
  const DiskKey key_ = sha256_of("page");
  std::counting_semaphore<> woken_{0};
  std::mutex mutex_;
  std::vector<std::string> causes_;
};

TEST_F(ModelStoreTest, ModelsShareATierAndNoPage) {
  const auto tier = start_tier();
  const auto one = open(tier, "one");
  const auto other = open(tier, "other");
  EXPECT_TRUE(write(*one, std::byte{1}));
  EXPECT_FALSE(other->contains(key_));
  EXPECT_EQ(read(*other), std::nullopt);
  EXPECT_TRUE(write(*other, std::byte{2}));
  EXPECT_EQ(read(*one), std::byte{1});
  EXPECT_EQ(read(*other), std::byte{2});
}

TEST_F(ModelStoreTest, ClosingFinishesWhatWasGiven) {
  {
    const auto store = open(start_tier(), "one");
    std::ranges::fill(store->slot(0), std::byte{7});
    store->set_on_result({});
    store->write(0, key_, std::nullopt, {"tenant"});
  }
  EXPECT_EQ(read(*open(start_tier(), "one")), std::byte{7});
}

TEST_F(ModelStoreTest, ASecondServerWaitsForTheFolderAndThenTakesItOver) {
  auto first = open(start_tier(), "one");
  ASSERT_TRUE(write(*first, std::byte{1}));
  const auto second = open(start_tier(), "one");
  EXPECT_THAT(await_changes(1)[0], testing::HasSubstr("another server is using"));
  EXPECT_FALSE(second->is_on());
  EXPECT_FALSE(write(*second, std::byte{2}));
  first.reset();
  EXPECT_EQ(await_changes(2)[1], "");
  EXPECT_EQ(read(*second), std::byte{1});
}

TEST_F(ModelStoreTest, AFolderThatVanishesTurnsTheTierOffForAWhile) {
  const auto tier = start_tier();
  const auto store = open(tier, "one");
  ASSERT_TRUE(write(*store, std::byte{1}));
  std::filesystem::rename(folder_ / "pages", folder_ / "elsewhere");
  write(*store, std::byte{2});
  EXPECT_THAT(await_changes(2), testing::ElementsAre(testing::HasSubstr("pages"), ""));
  EXPECT_EQ(tier->stats().counters.outages, 1);
  EXPECT_TRUE(write(*store, std::byte{2}));
  EXPECT_EQ(read(*store), std::byte{2});
}

}  // namespace
}  // namespace ternd
