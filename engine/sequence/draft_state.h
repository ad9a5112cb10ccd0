#pragma once

#include "engine/cache/cache.h"
#include "engine/sequence/draft_acceptance.h"
#include "engine/sequence/lookup.h"

namespace ternd {

// What speculation remembers of one sequence.
struct DraftState {
  Lookup lookup;
  AcceptanceBias bias{};
  Position asked_at = 0;  // its length when the model last guessed for it
  double credit = 0;      // see DraftLimiter

  // In the pool of a drafter that has one. That drafter's position 0 is the sequence's `origin`.
  Lease lease;
  Position origin = 0;
  Position readable_from = 0;  // past any token that is not in the drafter's vocabulary
};

}  // namespace ternd
