#pragma once

#include <functional>
#include <map>
#include <set>
#include <span>
#include <vector>

#include "kernels/tuning.h"

// Chooses a device's launch shapes by timing them, and keeps the choices between starts.
namespace ternd {

// What each shape of operation took in a step, with the idle time before its launches.
using ShapeSeconds = std::map<OperationShape, double>;

struct TunerSetup {
  std::function<ShapeSeconds(int tokens)> run_step;
  std::function<double()> now;  // in seconds
  std::vector<int> step_sizes;  // the most important first
  double seconds = 0;           // the time limit; no step starts that would overrun it
  int rounds = 1;               // the most passes through all the knobs
  std::function<void(double fraction)> on_progress;
};

struct TunedStep {
  int tokens = 0;
  double seconds_before = 0;
  double seconds_after = 0;
};

// Each candidate of a knob is tried on all of a step's shapes at once, and each shape keeps the one
// with which it was fastest. Shapes in `tuned` are left alone, and the shapes of each returned step
// are added to it. A step for which the time ran out may have had only its first knobs tried.
std::vector<TunedStep> tune(Tuning& tuning, const TunerSetup& setup,
                            std::set<OperationShape>& tuned);

}  // namespace ternd
