#include "engine/disk/disk_keeper.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <chrono>

#include "tests/support/files.h"

namespace ternd {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

class DiskKeeperTest : public testing::Test {
 protected:
  static constexpr int kPageBytes = 100'000;

  // Page `index` of the conversation `name`, and bytes that no other page has.
  static DiskKey key(const std::string& name, int index) {
    return sha256_of(name + std::to_string(index));
  }
  static std::vector<std::byte> content(const DiskKey& of) {
    std::vector<std::byte> bytes(kPageBytes);
    std::ranges::copy(std::as_bytes(std::span(of)), bytes.end() - of.size());
    return bytes;
  }

  Shelf shelf(const Owner& owner, const std::string& model = "model") const {
    return {shelf_folder(root_, owner, sha256_of(model)),
            {owner.tenant, owner.cache_group, owner.weight, model, kPageBytes}};
  }

  // With room for so many pages, and for a few shelves.
  void start(int pages) {
    keeper_.emplace(root_,
                    DiskLimits{.bytes = shelf({}).bytes(pages) + 80'000, .max_age_seconds = 3600});
    ASSERT_TRUE(keeper_->open(now_, {}, [] {}));
  }

  // Returns how many were stored.
  int write(const std::string& name, int pages, const Shelf& on) {
    now_ += 1s;
    int stored = 0;
    for (int i = 0; i < pages; ++i) {
      const auto parent = i > 0 ? std::optional(key(name, i - 1)) : std::nullopt;
      stored += keeper_->write({key(name, i), parent, on, content(key(name, i))}, now_) ? 1 : 0;
    }
    return stored;
  }
  int write(const std::string& name, int pages) { return write(name, pages, shelf({"a"})); }

  void touch(const std::string& name, int pages) {
    std::vector<DiskKey> path;
    for (int i = 0; i < pages; ++i) path.push_back(key(name, i));
    keeper_->touch(path, now_ += 1s);
  }

  // How many of the first pages read back right.
  int readable(const std::string& name) {
    std::vector<std::byte> page(kPageBytes);
    int count = 0;
    for (; keeper_->read(key(name, count), page, now_); ++count) {
      EXPECT_TRUE(page == content(key(name, count)));
    }
    keeper_->tidy(now_);
    return count;
  }

  int files() const {
    return static_cast<int>(std::ranges::count_if(
        fs::recursive_directory_iterator(root_),
        [](const fs::directory_entry& entry) { return entry.is_regular_file(); }));
  }

  test::TemporaryFolder folder_;
  const fs::path root_ = disk_tier_folder(folder_ / "cache");
  DiskTime now_ = DiskTime::clock::now();
  std::optional<DiskKeeper> keeper_;
};

TEST_F(DiskKeeperTest, PagesOutliveTheProcessAndAreWrittenOnce) {
  start(10);
  EXPECT_EQ(write("x", 4), 4);
  start(10);
  EXPECT_EQ(write("x", 5), 5);
  EXPECT_EQ(keeper_->stats().counters.written_pages, 1);
  EXPECT_EQ(readable("x"), 5);
}

TEST_F(DiskKeeperTest, PagesAreForTheirOwnerAlone) {
  start(10);
  EXPECT_EQ(write("x", 4), 4);
  EXPECT_EQ(fs::status(root_).permissions(), fs::perms::owner_all);
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(root_)) {
    EXPECT_EQ(entry.status().permissions(), fs::perms(entry.is_directory() ? 0700 : 0600));
  }
}

TEST_F(DiskKeeperTest, EvictsTheLeastRecentlyUsedFromItsEndEvenAfterARestart) {
  start(10);
  write("first", 5);
  write("second", 5);
  touch("first", 5);
  start(10);
  write("third", 3);
  EXPECT_EQ(readable("first"), 5);
  EXPECT_EQ(readable("second"), 2);
  EXPECT_EQ(readable("third"), 3);
}

TEST_F(DiskKeeperTest, AConversationThatIsTooLongKeepsItsStart) {
  start(6);
  EXPECT_EQ(write("long", 20), 6);
  EXPECT_EQ(readable("long"), 6);
  start(2);
  EXPECT_EQ(readable("long"), 2);
  EXPECT_EQ(files(), 2 + 2);  // with the lock and the label
}

TEST_F(DiskKeeperTest, SharesGoByNameAndWeightAcrossModelsAndRestarts) {
  start(12);
  write("quiet", 12, shelf({"quiet", 2}));
  start(12);
  for (int i = 0; i < 10; ++i) {
    write("flood" + std::to_string(i), 2, shelf({"busy"}, i % 2 ? "one" : "other"));
  }
  EXPECT_EQ(readable("quiet"), 8);
  EXPECT_EQ(readable("flood9"), 2);
}

TEST_F(DiskKeeperTest, AGroupPoolsItsMembersShares) {
  start(12);
  write("small", 1, shelf({"a", 1, "", "team"}));
  write("alone", 11, shelf({"team"}));
  write("large", 11, shelf({"b", 1, "", "team"}));
  EXPECT_EQ(readable("alone"), 4);
  EXPECT_EQ(readable("large"), 8);  // the group's oldest page was the other member's
}

TEST_F(DiskKeeperTest, PagesExpireUnlessTheyAreUsed) {
  start(10);
  write("idle", 3);
  write("used", 3);
  now_ += 50min;
  touch("used", 2);
  now_ += 20min;
  EXPECT_EQ(readable("idle"), 0);
  EXPECT_EQ(readable("used"), 2);
  now_ += 1h;
  start(10);
  EXPECT_EQ(keeper_->stats().counters.expired_pages, 2);
  EXPECT_EQ(files(), 1);
}

TEST_F(DiskKeeperTest, ADamagedPageIsAMissAndIsWrittenAgain) {
  start(10);
  write("x", 3);
  const fs::path file = shelf({"a"}).file_of(key("x", 1));
  const std::string whole = test::read_file(file);
  const auto flipped = [&](size_t at) {
    std::string text = whole;
    text[at] ^= 1;
    return text;
  };
  const std::string another = test::read_file(shelf({"a"}).file_of(key("x", 2)));
  int damaged = 0;
  for (const std::string& text :
       {flipped(0), flipped(35), flipped(whole.size() - 1), whole + "x", whole.substr(0, 5000),
        std::string(), another, std::string(whole.size(), '\0')}) {
    test::write_file(file, text);
    EXPECT_EQ(readable("x"), 1);
    EXPECT_FALSE(keeper_->contains(key("x", 1)));
    EXPECT_EQ(keeper_->stats().counters.damaged_pages, ++damaged);
    write("x", 3);
    EXPECT_EQ(readable("x"), 3);
  }
}

TEST_F(DiskKeeperTest, AStartRemovesDebrisAndNothingOfAnybodyElses) {
  start(10);
  write("x", 2);
  write("y", 2, shelf({"b"}));
  write("z", 2, shelf({"c"}));
  test::write_file(shelf({"a"}).folder / "unfinished", "half a page");
  test::write_file(shelf({"b"}).folder / "label.json", R"({"tenant": "b", "wei)");
  fs::rename(shelf({"c"}).folder, shelf({"c"}).folder.string() + ".removed");
  fs::create_directory(root_ / "notes");
  test::write_file(root_ / "notes" / "mine", "");
  start(10);
  EXPECT_EQ(readable("x"), 2);
  EXPECT_EQ(files(), 2 + 3);
  EXPECT_TRUE(fs::exists(root_ / "notes" / "mine"));
}

TEST_F(DiskKeeperTest, NoticesAShelfThatWasCleared) {
  start(10);
  write("x", 3);
  write("y", 3, shelf({"b"}));
  remove_shelf(shelf({"a"}));
  EXPECT_EQ(write("x", 2), 2);
  EXPECT_FALSE(keeper_->contains(key("x", 2)));
  EXPECT_EQ(readable("x"), 2);
  remove_shelf(shelf({"b"}));
  keeper_->tidy(now_);
  EXPECT_THAT(keeper_->stats().tenant_bytes, testing::ElementsAre(testing::Key("a")));
}

TEST_F(DiskKeeperTest, ANameIsOnlyText) {
  start(10);
  const Shelf odd = shelf({"../../\"名\\", 0.001, "", "/"}, "a\nb");
  write("x", 1, odd);
  EXPECT_EQ(odd.folder.parent_path(), root_);
  EXPECT_EQ(list_shelves(root_).at(0).label, odd.label);
}

}  // namespace
}  // namespace ternd
