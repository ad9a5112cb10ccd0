#include "engine/tokenizer/piece_cursor.h"

#include <algorithm>

#include "engine/base/utf8.h"
#include "engine/tokenizer/nfc.h"

namespace ternd {

std::string_view PieceCursor::advance(std::string_view piece) {
  const size_t begin = place_.offset;
  if (!take(piece) && piece.starts_with(' ')) take(piece.substr(1));
  return text_.substr(begin, place_.offset - begin);
}

bool PieceCursor::take(std::string_view bytes) {
  const Place before = place_;
  if (std::ranges::all_of(bytes, [this](char byte) { return take(byte); })) return true;
  place_ = before;
  return false;
}

bool PieceCursor::take(char byte) {
  auto& [offset, in_composed] = place_;
  if (!in_composed) {
    if (offset == text_.size()) return false;
    if (text_[offset] == byte) return ++offset, true;
    if (offset < run_begin_ || offset >= run_end_) compose_run();
    in_composed = offset - run_begin_;
  }
  if (*in_composed >= composed_.size() || composed_[*in_composed] != byte) return false;
  if (++*in_composed < composed_.size()) {
    offset = std::max(offset, std::min(offset + 1, run_end_ - 1));
  } else {
    place_ = {std::max(offset, run_end_)};
  }
  return true;
}

void PieceCursor::compose_run() {
  run_begin_ = place_.offset;
  while (run_begin_ > 0 && is_continuation_byte(text_[run_begin_])) --run_begin_;
  run_end_ = place_.offset + 1;
  while (run_end_ < text_.size() && static_cast<uint8_t>(text_[run_end_]) >= 0x80) ++run_end_;
  composed_ = tokenizer::to_nfc(text_.substr(run_begin_, run_end_ - run_begin_));
}

}  // namespace ternd
