#pragma once

#include <algorithm>
#include <array>
#include <span>

#include "kernels/check.h"
#include "kernels/types.h"

namespace ternd::grammar {

// A cursor's latest states: as many as ConstraintCursor::rewind can reach.
template <typename State>
class History {
 public:
  State& current() { return states_[index_]; }

  // Makes the oldest state the current one, for the caller to overwrite.
  State& push() {
    index_ = (index_ + 1) % kSize;
    earlier_ = std::min(earlier_ + 1, kMaxDraftTokens);
    return current();
  }

  void rewind(int steps) {
    TERND_CHECK(steps >= 0 && steps <= earlier_);
    earlier_ -= steps;
    index_ = (index_ + kSize - steps) % kSize;
  }

  std::span<State> all() { return states_; }

 private:
  static constexpr int kSize = kMaxDraftTokens + 1;

  std::array<State, kSize> states_{};
  int index_ = 0;
  int earlier_ = 0;
};

}  // namespace ternd::grammar
