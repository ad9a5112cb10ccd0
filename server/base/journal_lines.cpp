#include "server/base/journal_lines.h"

#include <fmt/core.h>

#include <algorithm>

#include "engine/base/utf8.h"

namespace ternd {
namespace {

// journald ends a line at either of these, and after LineMax bytes, which are 48 KiB by default.
constexpr std::string_view kJournalLineEnds("\n\0", 2);
constexpr size_t kLongestJournalLine = 32 << 10;

size_t journal_line_length(std::string_view text) {
  const size_t end = text.substr(0, kLongestJournalLine).find_first_of(kJournalLineEnds);
  if (end != std::string_view::npos) return end;
  if (text.size() <= kLongestJournalLine) return text.size();
  size_t length = kLongestJournalLine;
  for (int back = 0; back < 3 && is_continuation_byte(text[length]); ++back) --length;
  return length;
}

}  // namespace

std::string journal_lines(int priority, std::string_view message) {
  std::string lines;
  while (!message.empty()) {
    const size_t length = journal_line_length(message);
    if (length > 0) lines += fmt::format("<{}>{}\n", priority, message.substr(0, length));
    message.remove_prefix(std::max<size_t>(length, 1));
  }
  return lines;
}

}  // namespace ternd
