#include "server/reply/text/stop_matcher.h"

namespace ternd {
namespace {

// `first` followed by `second`, less the last `dropped` bytes.
std::string join_less(std::string_view first, std::string_view second, size_t dropped) {
  const size_t size = first.size() + second.size() - dropped;
  std::string text(first.substr(0, size));
  text += second.substr(0, size - text.size());
  return text;
}

}  // namespace

// Each choice of a request has its own searches, so a table grows only as far as it is needed.
void StopMatcher::Search::advance(char byte) {
  matched = extend(matched, byte);
  if (matched > border.size()) {
    border.push_back(border.empty() ? 0 : extend(border.back(), pattern[border.size()]));
  }
}

size_t StopMatcher::Search::extend(size_t length, char byte) const {
  while (length > 0 && pattern[length] != byte) length = border[length - 1];
  return pattern[length] == byte ? length + 1 : 0;
}

StopMatcher::StopMatcher(std::span<const std::string> stops) {
  for (const std::string& stop : stops) {
    if (!stop.empty()) searches_.push_back({.pattern = stop});
  }
}

std::string StopMatcher::push(std::string_view text) {
  if (stopped()) return {};
  const std::string_view before = held();
  for (size_t i = 0; i < text.size(); ++i) {
    for (Search& search : searches_) {
      search.advance(text[i]);
      if (search.matched == search.pattern.size() && search.matched > stop_.size()) {
        stop_ = search.pattern;
      }
    }
    if (stopped()) return join_less(before, text.substr(0, i + 1), stop_.size());
  }
  return join_less(before, text, held().size());
}

std::string StopMatcher::finish() {
  if (stopped()) return {};
  std::string tail(held());
  for (Search& search : searches_) search.matched = 0;
  return tail;
}

// What is held back is always the start of a stop string, so it needs no buffer of its own.
std::string_view StopMatcher::held() const {
  std::string_view longest;
  for (const Search& search : searches_) {
    if (search.matched > longest.size()) longest = {search.pattern.data(), search.matched};
  }
  return longest;
}

}  // namespace ternd
