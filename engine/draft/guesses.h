#pragma once

#include <cmath>
#include <span>
#include <vector>

#include "engine/interface/runner.h"

// What the drafters share.
namespace ternd {

// A lane is the place of one sequence among those that are drafted for at once. With more sequences
// than this, a step has no time to spare for guesses.
inline constexpr int kDraftLanes = 32;
inline constexpr int kCostlyDraftLanes = 8;  // if each lane needs a copy of a recurrent state

inline std::span<const DraftToken> to_guesses(std::span<const SampledToken> samples,
                                              std::vector<DraftToken>& guesses) {
  guesses.clear();
  for (const SampledToken& sample : samples) {
    guesses.push_back({sample.token, std::exp(sample.logprob)});
  }
  return guesses;
}

}  // namespace ternd
