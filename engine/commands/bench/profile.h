#pragma once

#include <span>
#include <vector>

#include "engine/commands/bench/step_recorder.h"

namespace ternd::bench {

// The operations of one shape, on average in one step.
struct ProfileRow {
  OperationShape shape;
  double launches = 0;
  double seconds = 0;
  double idle_seconds = 0;  // before its launches
  double bytes = 0;
};

// Where the time of a step goes.
struct Profile {
  std::vector<ProfileRow> rows;  // the slowest first
  double step_seconds = 0;       // with the engine's own work, and the wait for the first launch

  ProfileRow total() const;
};

// `operations` are those of all the steps, which took `seconds` together.
Profile make_profile(std::span<const OperationTime> operations, int steps, double seconds);

}  // namespace ternd::bench
