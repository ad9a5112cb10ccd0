#include "engine/gguf/metadata.h"

#include <gmock/gmock.h>

#include "tests/support/errors.h"

namespace ternd::test {
namespace {

TEST(GgufMetadata, GettersConvertBetweenWidths) {
  gguf::Metadata metadata;
  metadata.set("small", int8_t{-3});
  metadata.set("fraction", 0.5F);
  metadata.set("list", std::vector<uint16_t>{1, 65535});
  EXPECT_EQ(metadata.integer("small"), -3);
  EXPECT_EQ(metadata.real("small"), -3.0);
  EXPECT_EQ(metadata.real("fraction"), 0.5);
  EXPECT_EQ(metadata.integers("list"), (std::vector<int64_t>{1, 65535}));
  EXPECT_EQ(metadata.integer("absent"), std::nullopt);
  EXPECT_EQ(metadata.strings("absent"), nullptr);
}

TEST(GgufMetadata, GettersNameAKeyOfTheWrongKind) {
  gguf::Metadata metadata;
  metadata.set("flag", true);
  metadata.set("huge", UINT64_MAX);
  metadata.set("list", std::vector<float>{1});
  EXPECT_THAT([&] { metadata.integer("flag"); }, FailsWith("flag must be an integer"));
  EXPECT_THAT([&] { metadata.integer("huge"); }, FailsWith("huge is too large"));
  EXPECT_THAT([&] { metadata.string("huge"); }, FailsWith("has type u64"));
  EXPECT_THAT([&] { metadata.integers("list"); }, FailsWith("has type f32[]"));
}

TEST(GgufMetadata, SettingAKeyAgainKeepsItsPlace) {
  gguf::Metadata metadata;
  metadata.set("z", 1);
  metadata.set("a", 2);
  metadata.set("z", 3);
  EXPECT_EQ(metadata.entries(), (std::vector<gguf::Metadata::Entry>{{"z", 3}, {"a", 2}}));
}

}  // namespace
}  // namespace ternd::test
