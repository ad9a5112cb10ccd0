#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

namespace ternd {

// How far a suggestion in an editor may run past its first line.
struct LineLimits {
  size_t indent = 0;              // a later line with less ends it, unless that line is blank
  std::optional<double> seconds;  // of decoding, after which the end of a line ends it
};

// Holds one choice's text to its LineLimits.
class LineCutter {
 public:
  explicit LineCutter(const LineLimits& limits) : limits_(limits) {}

  // What may be sent. Indentation is held back until its line is known to stay.
  std::string push(std::string_view text, double decode_seconds);

  // No text follows.
  bool has_cut() const { return has_cut_; }

 private:
  LineLimits limits_;
  bool in_indentation_ = false;
  std::string indentation_;
  bool has_cut_ = false;
};

}  // namespace ternd
