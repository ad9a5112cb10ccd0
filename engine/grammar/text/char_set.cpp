#include "engine/grammar/text/char_set.h"

#include <algorithm>
#include <utility>

namespace ternd::grammar {

CharSet::CharSet(std::vector<CharRange> ranges) {
  std::sort(ranges.begin(), ranges.end(),
            [](const CharRange& a, const CharRange& b) { return a.first < b.first; });
  for (const CharRange scalars : {CharRange{0, 0xd7ff}, CharRange{0xe000, kLastChar}}) {
    for (const CharRange& range : ranges) {
      const char32_t first = std::max(range.first, scalars.first);
      const char32_t last = std::min(range.last, scalars.last);
      if (first > last) continue;
      if (!ranges_.empty() && first <= ranges_.back().last + 1) {
        ranges_.back().last = std::max(ranges_.back().last, last);
      } else {
        ranges_.push_back({first, last});
      }
    }
  }
}

const CharSet& CharSet::all() {
  static const CharSet set = of(0, kLastChar);
  return set;
}

CharSet CharSet::operator~() const {
  std::vector<CharRange> gaps;
  char32_t next = 0;
  for (const CharRange& range : ranges_) {
    if (range.first > next) gaps.push_back({next, range.first - 1});
    next = range.last + 1;
  }
  gaps.push_back({next, kLastChar});
  return CharSet(std::move(gaps));
}

CharSet CharSet::operator|(const CharSet& other) const {
  std::vector<CharRange> both = ranges_;
  both.insert(both.end(), other.ranges_.begin(), other.ranges_.end());
  return CharSet(std::move(both));
}

CharSet CharSet::in_both_cases() const {
  constexpr char32_t kCaseBit = 0x20;
  std::vector<CharRange> both = ranges_;
  for (const CharRange letters : {CharRange{'A', 'Z'}, CharRange{'a', 'z'}}) {
    for (const CharRange& range : ranges_) {
      const char32_t first = std::max(range.first, letters.first);
      const char32_t last = std::min(range.last, letters.last);
      if (first <= last) both.push_back({first ^ kCaseBit, last ^ kCaseBit});
    }
  }
  return CharSet(std::move(both));
}

}  // namespace ternd::grammar
