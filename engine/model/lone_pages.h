#pragma once

#include <span>
#include <vector>

#include "engine/interface/runner.h"

namespace ternd {

// The pages of one sequence that runs without a scheduler. Its window's blocks are used in turn.
class LonePages {
 public:
  // For a sequence of at most `length` tokens.
  static int count(const RunnerLimits& limits, int length);

  // Takes that many of `ids`, or the pool's first pages if there are none.
  LonePages(const RunnerLimits& limits, int length, std::span<const PageId> ids = {});

  // It has no samples yet, and points into this object.
  Segment segment(Position first, std::span<const Token> tokens) const {
    return {.first = first,
            .tokens = tokens,
            .pages = tokens_,
            .state = state_,
            .tail = tail_,
            .window = window_};
  }

 private:
  std::vector<PageId> tokens_;  // after the lead pages
  std::vector<PageId> tail_;
  std::vector<PageId> state_;
  std::vector<PageId> window_;  // a block for each page of tokens
};

}  // namespace ternd
