#pragma once

#include <cstdint>
#include <vector>

#include "kernels/types.h"

namespace ternd {

class Sequence;
struct Share;

// Where the scheduler has put a sequence.
struct Placement {
  enum class Status {
    kQueued,          // for a slot or for pages
    kAwaitingPrefix,  // until `leader` has computed the prefix that they share
    kRunning,
    kBlocked,  // until its reader catches up
    kGone,
  };

  Status status = Status::kGone;
  Share* user = nullptr;
  Sequence* leader = nullptr;
  std::vector<Sequence*> prefix_waiters;
  Position awaited_prefix = 0;  // the shortest prefix that one of them shares
  int64_t prefill_served = 0;   // tokens, on a scale common to the running prompts
  int step_tokens = 0;          // its part of the step in flight

  // When it last got a slot.
  int64_t started_at_step = 0;
  int64_t charged_at_start = 0;

  int64_t charged = 0;      // tokens
  Position furthest = 0;    // that it has ever been computed
  Position staked = 0;      // of the recompute allowance, until it is known what its pause cost
  int64_t refused_in = -1;  // the epoch in which it last did not fit
};

}  // namespace ternd
