#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

namespace ternd {

// Finds where each of a text's tokens lies in that text. The tokens may spell more than the text,
// such as BOS or SentencePiece's leading space, and may have composed its letters into NFC.
class PieceCursor {
 public:
  // Keeps `text`.
  explicit PieceCursor(std::string_view text) : text_(text) {}

  // Returns the bytes of the text that the next piece stands for, or none if the tokenizer added
  // it. Where letters were composed, the result is exact only from the next ASCII character on.
  std::string_view advance(std::string_view piece);

  size_t offset() const { return place_.offset; }

 private:
  struct Place {
    size_t offset = 0;
    std::optional<size_t> in_composed;  // set while the pieces spell composed_ and not the text
  };

  bool take(std::string_view bytes);
  bool take(char byte);
  void compose_run();

  std::string_view text_;
  Place place_;
  // The range of the text that `composed_` was made from. It ends before an ASCII character, since
  // no composition reaches across one.
  size_t run_begin_ = 0;
  size_t run_end_ = 0;
  std::string composed_;
};

}  // namespace ternd
