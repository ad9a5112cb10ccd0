#include "engine/tokenizer/nfc.h"

#include <gtest/gtest.h>

namespace ternd::test {
namespace {

using tokenizer::to_nfc;

// tests/e2e/test_nfc.py compares valid text with Python's unicodedata.
TEST(Nfc, BytesThatAreNotUtf8StayAndPartTheirNeighbours) {
  EXPECT_EQ(to_nfc("e\xff\u0301 e\u0301\xcc"), "e\xff\u0301 \u00e9\xcc");
  const std::string with_zero("a\0\u0301", 4);
  EXPECT_EQ(to_nfc(with_zero), with_zero);
}

// At this length, sorting by exchanges would take many minutes.
TEST(Nfc, OrdersALongRunOfMarks) {
  std::string above;
  std::string below;
  for (int i = 0; i < 100'000; ++i) {
    above += "\u0301";
    below += "\u0323";
  }
  EXPECT_TRUE(to_nfc("1" + above + below) == "1" + below + above);
}

}  // namespace
}  // namespace ternd::test
