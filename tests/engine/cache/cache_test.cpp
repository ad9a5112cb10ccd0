#include "engine/cache/cache.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "engine/cache/encoded_rows.h"
#include "tests/support/fake_runner.h"

namespace ternd::test {
namespace {

using testing::ElementsAre;
using testing::FieldsAre;

TEST(PagePool, ReusesTheLastFreedPageBeforeTouchingANewOne) {
  PagePool pool(500'000);
  for (PageId page = 0; page < 4; ++page) EXPECT_EQ(pool.allocate(), page);
  pool.release(2);
  pool.release(0);
  EXPECT_EQ(pool.allocate(), 0);
  EXPECT_EQ(pool.allocate(), 2);
  EXPECT_EQ(pool.allocate(), 4);
  EXPECT_EQ(pool.touched(), 5);
  EXPECT_TRUE(pool.audit());
}

TEST(PagePool, FreesAPageWithItsLastReference) {
  PagePool pool(1);
  const PageId page = pool.allocate();
  pool.retain(page);
  pool.release(page);
  EXPECT_EQ(pool.available(), 0);
  pool.release(page);
  EXPECT_EQ(pool.available(), 1);
}

TEST(EvictionQueue, KeepsItsOrderThroughRemovals) {
  EvictionQueue queue(10);
  queue.add_list();
  queue.add_list();
  queue.push(1, 3);
  for (const PageId page : {5, 2, 7, 0, 9}) queue.push(0, page);
  for (const PageId page : {5, 7, 9}) queue.remove(page);
  queue.push(0, 5);
  std::vector<PageId> order;
  for (const auto& entry : queue.entries(0)) order.push_back(entry.page);
  EXPECT_THAT(order, ElementsAre(2, 0, 5));
  EXPECT_EQ(queue.oldest(1), 3);
  EXPECT_FALSE(queue.contains(7));
}

TEST(PrefixTree, MatchesOnlyTheSameScopeParentAndTokens) {
  PrefixTree tree(10);
  const std::array<Token, kPageTokens> tokens{};
  std::array<Token, kPageTokens> nearly{};
  nearly.back() = 1;
  tree.insert("a", kNoPage, {tokens}, 3);
  tree.insert("a", 3, {tokens}, 1);
  EXPECT_EQ(tree.find("a", kNoPage, {tokens}), 3);
  EXPECT_EQ(tree.find("a", 3, {tokens}), 1);
  EXPECT_EQ(tree.find("a", 1, {tokens}), kNoPage);
  EXPECT_EQ(tree.find("a", kNoPage, {nearly}), kNoPage);
  EXPECT_EQ(tree.find("b", kNoPage, {tokens}), kNoPage);
  EXPECT_TRUE(tree.audit());

  tree.erase(1);
  tree.erase(3);
  EXPECT_EQ(tree.find("a", kNoPage, {tokens}), kNoPage);
  EXPECT_TRUE(tree.audit());
}

TEST(PrefixTree, TellsPicturesApartByDigestAndPlace) {
  PrefixTree tree(10);
  const std::array<Token, kPageTokens> tokens{};
  const auto find = [&](const MediaSpan& span) {
    return tree.find("", kNoPage, {tokens, {&span, 1}});
  };
  const MediaSpan span{.first = 63, .rows = 6, .columns = 2};
  tree.insert("", kNoPage, {tokens, {&span, 1}}, 3);
  EXPECT_EQ(find(span), 3);
  EXPECT_EQ(tree.find("", kNoPage, {tokens}), kNoPage);
  EXPECT_EQ(find({.first = 62, .rows = 6, .columns = 2}), kNoPage);
  EXPECT_EQ(find({.first = 63, .rows = 6, .columns = 3}), kNoPage);
  MediaSpan other = span;
  other.digest.back() = 1;
  EXPECT_EQ(find(other), kNoPage);
}

TEST(EncodedRowCache, TheHeaviestAccountKeepsOnlyLastRowsAndThenLosesThem) {
  constexpr int kRows = 256;
  constexpr size_t kWidth = 1024;  // so a span is 1 MiB, and its last rows a quarter of that
  EncodedRowCache cache(5 << 19, /*joins_media=*/false);
  const auto span_of = [](int picture) {
    return MediaSpan{.rows = kRows, .digest = {static_cast<uint8_t>(picture)}};
  };
  const auto add = [&](const std::string& scope, AccountId account, int picture) {
    auto rows =
        std::make_shared<EncodedRows>(EncodedRows{std::vector<float>(kRows * kWidth), kWidth});
    rows->values.back() = static_cast<float>(picture);
    cache.add(scope, span_of(picture), rows, account, 1);
  };
  add("ann", 1, 1);
  add("bob", 2, 2);
  add("bob", 2, 3);
  EXPECT_EQ(cache.find("bob", span_of(1), 0), nullptr);
  EXPECT_EQ(cache.find("bob", span_of(2), 191), nullptr);
  const auto last = cache.find("bob", span_of(2), 192);
  ASSERT_NE(last, nullptr);
  EXPECT_EQ(last->rows(255, 256).back(), 2);
  for (int picture = 4; picture < 12; ++picture) add("bob", 2, picture);
  EXPECT_EQ(cache.find("bob", span_of(2), 192), nullptr);
  EXPECT_NE(cache.find("ann", span_of(1), 0), nullptr);
}

std::vector<Token> text_of(int pages, uint32_t seed) {
  return random_tokens(pages * kPageTokens, seed);
}

// Computes `tokens` with no hit, a page at a time.
Lease compute(Cache& cache, std::span<const Token> tokens, bool keep_snapshots = false) {
  Lease lease;
  EXPECT_TRUE(cache.acquire(lease, {}, static_cast<Position>(tokens.size()), 0));
  for (size_t end = kPageTokens; end <= tokens.size(); end += kPageTokens) {
    cache.advance(lease, "", tokens.first(end), keep_snapshots);
  }
  return lease;
}

void leave_cached(Cache& cache, std::span<const Token> tokens, bool keep_snapshots = false) {
  Lease lease = compute(cache, tokens, keep_snapshots);
  cache.release(lease);
  EXPECT_TRUE(cache.audit({}));
}

int resumable_pages(const Cache& cache, std::span<const Token> tokens) {
  return cache.find("", tokens).resumable / kPageTokens;
}

TEST(Cache, EvictsTheLeastRecentlyUsedPrefixFromItsTip) {
  Cache cache({.pages = 6});
  leave_cached(cache, text_of(3, 1));
  leave_cached(cache, text_of(3, 2));
  Lease hit;
  ASSERT_TRUE(cache.acquire(hit, cache.find("", text_of(2, 1)), 2 * kPageTokens + 1, 0));
  cache.release(hit);
  leave_cached(cache, text_of(3, 3));
  EXPECT_EQ(resumable_pages(cache, text_of(3, 1)), 2);
  EXPECT_EQ(resumable_pages(cache, text_of(3, 2)), 1);
}

TEST(Cache, MergesPagesThatWereComputedTwice) {
  Cache cache({.pages = 10});
  const Lease first = compute(cache, text_of(3, 1));
  const Lease second = compute(cache, text_of(3, 1));
  EXPECT_EQ(first.pages, second.pages);
  EXPECT_EQ(cache.pages_in_use(), 3);
  EXPECT_TRUE(cache.audit(std::array{&first, &second}));
  EXPECT_FALSE(cache.audit(std::array{&first}));
}

TEST(Cache, ARefusalChangesNothing) {
  Cache cache({.pages = 5});
  leave_cached(cache, text_of(3, 1));
  Lease lease;
  const Match match = cache.find("", text_of(3, 1));
  EXPECT_FALSE(cache.acquire(lease, match, 5 * kPageTokens + 1, 0));
  EXPECT_FALSE(cache.acquire(lease, match, 4 * kPageTokens, 2));
  EXPECT_EQ(cache.pages_cached(), 3);
  EXPECT_TRUE(cache.acquire(lease, match, 4 * kPageTokens, 1));
  EXPECT_FALSE(cache.grow(lease, 6 * kPageTokens));
  EXPECT_EQ(cache.pages_in_use(), 4);
}

TEST(Cache, KeepsOnlyTheLatestSnapshotUnlessAsked) {
  Cache cache({.pages = 30, .state_pages = 2});
  leave_cached(cache, text_of(3, 1));
  EXPECT_EQ(cache.pages_cached(), 3 + 2);
  EXPECT_THAT(cache.find("", text_of(2, 1)), FieldsAre(2 * kPageTokens, 0, kNoPage, false, false));
  leave_cached(cache, text_of(3, 2), true);
  EXPECT_EQ(resumable_pages(cache, text_of(2, 2)), 2);
}

TEST(Cache, AHitCopiesTheSnapshot) {
  Cache cache({.pages = 10, .state_pages = 1});
  Lease first = compute(cache, text_of(1, 1));
  const PageId snapshot = first.snapshot->pages[0];
  Lease second;
  ASSERT_TRUE(cache.acquire(second, cache.find("", text_of(1, 1)), kPageTokens + 1, 0));
  std::vector<PageCopy> copies;
  cache.copies().take_all(copies);
  EXPECT_THAT(copies, ElementsAre(FieldsAre(first.state[0], snapshot),
                                  FieldsAre(snapshot, second.state[0])));
}

TEST(Cache, AHitTakesTheSnapshotOverWhenACopyWouldNotFit) {
  Cache cache({.pages = 6, .state_pages = 2});
  leave_cached(cache, text_of(2, 1));
  Lease lease;
  ASSERT_TRUE(cache.acquire(lease, cache.find("", text_of(2, 1)), 4 * kPageTokens, 0));
  EXPECT_EQ(lease.computed, 2 * kPageTokens);
  EXPECT_EQ(lease.snapshot, nullptr);
  EXPECT_TRUE(cache.audit(std::array<const Lease*, 1>{&lease}));
}

TEST(Cache, LeadPagesAreSharedWithTheFirstPageAndTailPagesNever) {
  Cache cache({.pages = 20, .lead_pages = 2, .tail_pages = 1});
  const Lease first = compute(cache, text_of(2, 1));
  Lease second;
  ASSERT_TRUE(cache.acquire(second, cache.find("", text_of(1, 1)), kPageTokens + 1, 0));
  EXPECT_THAT(cache.page_table(second, kPageTokens),
              ElementsAre(first.pages[0], first.pages[1], first.pages[2]));
  EXPECT_NE(second.tail, first.tail);
  EXPECT_EQ(cache.pages_in_use(), (2 + 2 + 1) + (1 + 1));
  EXPECT_TRUE(cache.audit(std::array<const Lease*, 2>{&first, &second}));
}

TEST(Cache, LeadPagesAreNoHitWithoutTheFirstPage) {
  Cache cache({.pages = 7, .lead_pages = 2, .tail_pages = 1});
  leave_cached(cache, text_of(1, 1));
  leave_cached(cache, text_of(2, 2));
  EXPECT_THAT(cache.find("", text_of(1, 1)), FieldsAre(0, 0, kNoPage, false, false));
  leave_cached(cache, text_of(1, 1));
  EXPECT_EQ(resumable_pages(cache, text_of(1, 1)), 1);
}

}  // namespace
}  // namespace ternd::test
