#include "server/base/c_library.h"

#include <gtest/gtest.h>

#include <array>
#include <random>

namespace ternd {
namespace {

TEST(CLibrary, TheLinearSearchFindsWhatThePlainOneDoes) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 2000; ++trial) {
    std::string text(200, 'a');
    for (char& letter : text) letter += random() % 8 == 0 ? 1 : 0;
    std::string part = text.substr(random() % text.size(), 1 + random() % 40);
    if (trial % 2 == 0) part[random() % part.size()] = 'b';
    ASSERT_EQ(find_in_linear_time(text, part), text.find(part)) << part << " in " << text;
  }
}

TEST(CLibrary, ATimeHasGlibcsUnpaddedFieldsAndKeepsOtherText) {
  constexpr int64_t kMidMarch2024 = 1'710'504'000;
  std::array<char, 64> buffer{};
  const size_t size = format_local_time(buffer, "%Y年%-m月 %m %b 100%% %Q", kMidMarch2024);
  EXPECT_EQ(std::string_view(buffer.data(), size), "2024年3月 03 Mar 100% %Q");
}

}  // namespace
}  // namespace ternd
