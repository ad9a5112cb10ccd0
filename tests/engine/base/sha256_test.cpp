#include "engine/base/sha256.h"

#include <gtest/gtest.h>

namespace ternd {
namespace {

// The first example of FIPS 180-2.
constexpr std::string_view kDigestOfAbc =
    "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";

TEST(Sha256, PartsAreHashedAsOneText) {
  const auto bytes = [](std::string_view text) { return std::as_bytes(std::span(text)); };
  EXPECT_EQ(to_hex(sha256_of("abc")), kDigestOfAbc);
  EXPECT_EQ(to_hex(sha256_of({bytes("a"), {}, bytes("bc")})), kDigestOfAbc);
}

TEST(Sha256, OnlyAWholeDigestIsRead) {
  EXPECT_EQ(sha256_from_hex(kDigestOfAbc), sha256_of("abc"));
  EXPECT_FALSE(sha256_from_hex(kDigestOfAbc.substr(2)));
  EXPECT_FALSE(sha256_from_hex("-1" + std::string(kDigestOfAbc.substr(2))));
}

}  // namespace
}  // namespace ternd
