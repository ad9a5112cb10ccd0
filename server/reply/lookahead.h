#pragma once

#include <cstddef>
#include <optional>
#include <string_view>

namespace ternd {

inline constexpr std::string_view kBlanks = " \t\r\n";

// What follows the part of a reply that has arrived.
enum class Rest {
  kToCome,
  kNothing,  // the model ended its turn
  kCutOff,   // by a limit or a stop string
};

// Matches the start of a text that may still grow. Unless ran_out() is true, further text could not
// change any answer given so far, so a parser does not depend on how its input is split. Each
// method looks at a bounded number of bytes, and takes nothing if it fails.
class Lookahead {
 public:
  explicit Lookahead(std::string_view text) : text_(text) {}

  bool take(std::string_view literal);

  // These three skip white space first.
  bool take_word(std::string_view literal);
  bool sees_word(std::string_view literal);
  bool sees_end();

  // Takes any white space, `opening`, a name on one line and `closing`. Returns the name.
  std::optional<std::string_view> take_name(std::string_view opening, char closing);

  // Takes a name up to one of the `ends` or a line break, and returns it.
  std::optional<std::string_view> take_until(std::string_view ends);

  void skip_space();

  size_t taken() const { return taken_; }
  void go_back_to(size_t taken) { taken_ = taken; }
  bool ran_out() const { return ran_out_; }

 private:
  std::string_view text_;
  size_t taken_ = 0;
  bool ran_out_ = false;
};

}  // namespace ternd
