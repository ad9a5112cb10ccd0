#pragma once

#include <array>

#include "engine/cache/cache.h"
#include "engine/sequence/draft_acceptance.h"
#include "engine/sequence/likely_tokens.h"
#include "engine/sequence/lookup.h"

namespace ternd {

// Speculation's record of a sequence.
struct DraftState {
  Lookup lookup;
  LikelyTokens likely_tokens;
  AcceptanceBias bias{};
  // The sequence's length when the drafter of each style last guessed for it.
  std::array<Position, kDrafterStyles> drafted_at{};
  double credit = 0;  // see DraftLimiter

  // These are for a drafter with a pool of its own, whose position 0 is the sequence's `origin`.
  Lease lease;
  Position origin = 0;
  Position readable_from = 0;  // past any token that is not in the drafter's vocabulary
};

}  // namespace ternd
