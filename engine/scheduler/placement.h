#pragma once

#include <cstdint>
#include <vector>

#include "kernels/types.h"

namespace ternd {

class Sequence;

// Where the scheduler has put a sequence.
struct Placement {
  enum class Stage {
    kQueued,     // for a slot or for pages
    kFollowing,  // until `leader` has computed the prefix that they share
    kRunning,
    kBlocked,  // until its reader catches up
    kGone,
  };

  Stage stage = Stage::kGone;
  Sequence* leader = nullptr;
  std::vector<Sequence*> followers;
  Position followers_wait_for = 0;  // the shortest prefix that one of them shares
  int64_t prefill_served = 0;       // tokens, on a scale common to the running prompts
  int step_tokens = 0;              // its part of the step in flight
};

}  // namespace ternd
