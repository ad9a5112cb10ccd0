#include "server/tenants/directory.h"

#include <gtest/gtest.h>

#include <set>

#include "server/tenants/keys.h"

namespace ternd {
namespace {

TEST(Keys, TheHashIsSha256) {
  // From FIPS 180-4's examples.
  const std::string text =
      "sha256:ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
  EXPECT_EQ(format_key_hash(hash_key("abc")), text);
  EXPECT_EQ(parse_key_hash(text), hash_key("abc"));
  EXPECT_FALSE(parse_key_hash(text + "0"));
  EXPECT_FALSE(parse_key_hash(text.substr(0, text.size() - 1) + "g"));
}

TEST(Directory, EitherHeaderMayHoldTheKey) {
  const Directory directory({{.name = "a", .keys = {hash_key("one"), hash_key("")}},
                             {.name = "b", .keys = {hash_key("two")}}});
  const auto name = [&](const http::Headers& headers) {
    const auto caller = directory.identify({.headers = headers});
    return caller ? caller->tenant->name : "nobody";
  };
  EXPECT_EQ(name({{"authorization", "bEARER  one"}}), "a");
  EXPECT_EQ(name({{"authorization", "Bearer dummy"}, {"x-api-key", "two"}}), "b");
  EXPECT_EQ(name({{"authorization", "Basic one"}}), "nobody");
  EXPECT_EQ(name({{"x-api-key", format_key_hash(hash_key("one"))}}), "nobody");
  EXPECT_EQ(name({}), "nobody");
}

// `printf %s one | sha256sum` starts with 7692c3ad, and that of `two` with 3fc4ccfe.
TEST(Directory, AKeyHasAnIdEvenIfNobodyHoldsIt) {
  const auto id = [](const http::Headers& headers) {
    return presented_key_id({.headers = headers});
  };
  EXPECT_EQ(id({{"authorization", "Bearer one"}, {"x-api-key", "one"}}), "7692c3ad");
  EXPECT_EQ(id({{"authorization", "Bearer one"}, {"x-api-key", "two"}}), "7692c3ad,3fc4ccfe");
  EXPECT_EQ(id({}), "");
}

TEST(CacheScope, NoNameAndSaltCanPassForAnother) {
  const auto scope = [](const std::string& name, const std::string& group, std::string_view salt) {
    return Caller{std::make_shared<Tenant>(Tenant{.name = name, .cache_group = group})}.cache_scope(
        salt);
  };
  EXPECT_EQ(scope("a", "g", "s"), scope("b", "g", "s"));
  const std::set<std::string> scopes{scope("ab", "", ""),  scope("a", "", "b"),
                                     scope("a", "", ":b"), scope("a:b", "", ""),
                                     scope("a", "ab", ""), scope("ab", "a", "b")};
  EXPECT_EQ(scopes.size(), 6);
}

}  // namespace
}  // namespace ternd
