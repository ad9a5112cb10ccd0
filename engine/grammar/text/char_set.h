#pragma once

#include <span>
#include <vector>

namespace ternd::grammar {

inline constexpr char32_t kLastChar = 0x10ffff;

struct CharRange {
  char32_t first;
  char32_t last;  // inclusive
};

// A set of code points. It never has a surrogate, since UTF-8 cannot spell one.
class CharSet {
 public:
  CharSet() = default;
  explicit CharSet(std::vector<CharRange> ranges);  // in any order, and they may overlap

  static CharSet of(char32_t first, char32_t last) { return CharSet({CharRange{first, last}}); }
  static CharSet of(char32_t code) { return of(code, code); }
  static const CharSet& all();

  std::span<const CharRange> ranges() const { return ranges_; }  // sorted, with gaps between them

  CharSet operator~() const;
  CharSet operator|(const CharSet& other) const;
  CharSet operator&(const CharSet& other) const { return ~(~*this | ~other); }

  // Adds the other case of each ASCII letter.
  CharSet in_both_cases() const;

 private:
  std::vector<CharRange> ranges_;
};

}  // namespace ternd::grammar
