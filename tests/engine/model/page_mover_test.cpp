#include "engine/model/page_mover.h"

#include <gtest/gtest.h>

namespace ternd {
namespace {

PageRangeCopy joined(const std::vector<PageCopy>& copies) {
  return join_leading_copies(copies, 10);
}

TEST(PageMover, JoinsNeighboursInEitherDirection) {
  EXPECT_EQ(joined({{2, 12}, {3, 13}, {4, 14}, {6, 16}}), (PageRangeCopy{2, 12, 3}));
  EXPECT_EQ(joined({{14, 4}, {13, 3}, {15, 5}}), (PageRangeCopy{13, 3, 3}));
  EXPECT_EQ(joined({{2, 13}, {3, 12}}), (PageRangeCopy{2, 13, 1}));
}

TEST(PageMover, KeepsApartCopiesThatChainOrChangeTier) {
  EXPECT_EQ(joined({{0, 2}, {1, 3}, {2, 4}}), (PageRangeCopy{0, 2, 2}));
  EXPECT_EQ(joined({{1, 2}, {0, 1}}), (PageRangeCopy{1, 2, 1}));
  EXPECT_EQ(joined({{1, 9}, {2, 10}}), (PageRangeCopy{1, 9, 1}));
  EXPECT_EQ(joined({{10, 4}, {9, 3}}), (PageRangeCopy{10, 4, 1}));
}

}  // namespace
}  // namespace ternd
