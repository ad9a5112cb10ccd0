#pragma once

#include "engine/interface/runner.h"
#include "kernels/batch.h"

namespace ternd {

// What it takes to read a Segment of one model.
struct SegmentRules {
  int lead_pages = 0;
  int window_pages = 0;
  // A picture's rows take their RoPE positions from its grid, and it counts as its longer side.
  bool follows_grids = false;
};

// Appends a segment as a run, with all its pages and its RoPE positions. The last `outputs` of its
// rows get logits.
void add_segment(const Segment& segment, const SegmentRules& rules, int outputs, Batch& batch);

}  // namespace ternd
