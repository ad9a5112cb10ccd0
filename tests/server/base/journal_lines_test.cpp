#include "server/base/journal_lines.h"

#include <gtest/gtest.h>

#include <sstream>

#include "engine/base/utf8.h"

namespace ternd {
namespace {

TEST(JournalLines, EachLineOfAMessageHasItsPriority) {
  using namespace std::string_view_literals;
  EXPECT_EQ(journal_lines(6, "ready\n"), "<6>ready\n");
  EXPECT_EQ(journal_lines(4, "a\n\n<0>b\0<1>c"sv), "<4>a\n<4><0>b\n<4><1>c\n");
}

// journald would read what follows its 48 KiB as a line of its own, with a priority of its own.
TEST(JournalLines, ALongLineIsCutBetweenCharactersBeforeJournaldWould) {
  std::string message;
  for (int i = 0; i < 50'000; ++i) message += "€";
  std::istringstream lines(journal_lines(6, message));
  std::string joined;
  for (std::string line; std::getline(lines, line); joined += line.substr(3)) {
    EXPECT_TRUE(line.starts_with("<6>") && is_valid_utf8(line));
    EXPECT_LT(line.size(), 48 << 10);
  }
  EXPECT_TRUE(joined == message);
}

}  // namespace
}  // namespace ternd
