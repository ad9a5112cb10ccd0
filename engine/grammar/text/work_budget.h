#pragma once

// This folder compiles regular expressions, GBNF and Lark. Their parsers give Expressions, whose
// regular parts become automata over characters, and those are spelled as automata over bytes.

#include <cstddef>

#include "engine/base/error.h"

namespace ternd::grammar {

// Bounds the time and the memory of compiling. A unit is a byte of memory or a nanosecond or so.
class WorkBudget {
 public:
  static constexpr size_t kOfRequest = size_t{48} << 20;

  // What is spent here is spent from `whole` too.
  explicit WorkBudget(size_t units = kOfRequest, WorkBudget* whole = nullptr)
      : limit_(units), whole_(whole) {}

  // Throws an Error once too much is spent, and at every call after that.
  void spend(size_t units) {
    if (whole_ != nullptr) whole_->spend(units);
    spent_ += units;
    if (spent_ > limit_) fail("it is too large");
  }

 private:
  size_t limit_;
  WorkBudget* whole_;
  size_t spent_ = 0;
};

}  // namespace ternd::grammar
