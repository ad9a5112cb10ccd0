#include "server/reply/text/line_cutter.h"

#include <utility>

namespace ternd {

std::string LineCutter::push(std::string_view text, double decode_seconds) {
  std::string kept;
  for (const char byte : text) {
    if (has_cut_) break;
    if (in_indentation_ && (byte == ' ' || byte == '\t')) {
      indentation_ += byte;
      in_indentation_ = indentation_.size() < limits_.indent;
      if (!in_indentation_) kept += std::exchange(indentation_, {});
    } else if (byte == '\n' || byte == '\r') {
      kept += std::exchange(indentation_, {}) + byte;
      in_indentation_ = limits_.indent > 0;
      has_cut_ = byte == '\n' && limits_.seconds && decode_seconds > *limits_.seconds;
    } else if (in_indentation_) {
      has_cut_ = true;
    } else {
      kept += byte;
    }
  }
  return kept;
}

}  // namespace ternd
