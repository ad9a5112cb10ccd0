#pragma once

#include "engine/interface/runner.h"
#include "engine/model/page_mover.h"
#include "engine/model/segment_batch.h"
#include "engine/model/step_observer.h"

namespace ternd {

// A drafter that works from its target's hidden states, and keeps what it makes of them in the
// target's pages. That is then shared, evicted, moved and stored along with them.
class FollowingDrafter : public Drafter, public StepObserver {
 public:
  // What it needs to know of the model that it drafts for.
  struct Trunk {
    int layers = 0;
    Norm output_norm;   // makes the hidden vector from the last residual
    DevicePages pages;  // of the last stage
    const PageMover* mover = nullptr;
    int step_tokens = 0;
    SegmentRules rules;
  };
};

}  // namespace ternd
