#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

namespace ternd {

// Follows the pieces of a text's tokens through that text. They may spell more, such as BOS or
// SentencePiece's leading space, and may have composed its letters into Unicode's form NFC.
class PieceCursor {
 public:
  // Keeps `text`.
  explicit PieceCursor(std::string_view text) : text_(text) {}

  // The bytes that the next piece stands for: none if the tokenizer added it. Where letters were
  // composed, they are exact only from the next ASCII character on.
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
  // A character and all up to the next ASCII one, which no composition reaches across.
  size_t run_begin_ = 0;
  size_t run_end_ = 0;
  std::string composed_;
};

}  // namespace ternd
