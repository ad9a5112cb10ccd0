#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

namespace ternd {

// How far a suggestion in an editor may run past its first line.
struct LineLimits {
  size_t indent = 0;              // it ends before a later line that is indented less and not blank
  std::optional<double> seconds;  // after decoding this long, it ends with the current line
};

// Cuts one choice's text off at its LineLimits.
class LineCutter {
 public:
  explicit LineCutter(const LineLimits& limits) : limits_(limits) {}

  // Returns the text that may be sent. Indentation is held back until its line is known to stay.
  std::string push(std::string_view text, double decode_seconds);

  // Whether a limit was reached, after which no text is returned.
  bool has_cut() const { return has_cut_; }

 private:
  LineLimits limits_;
  bool in_indentation_ = false;
  std::string indentation_;
  bool has_cut_ = false;
};

}  // namespace ternd
