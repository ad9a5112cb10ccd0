#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "engine/load/tuning/tuner.h"

namespace ternd {

struct TuningOptions {
  enum class When { kNever, kFirstStart, kAlways };

  When when = When::kNever;      // when to measure; stored choices are always used
  std::filesystem::path folder;  // where choices are stored; empty to store none
  std::string identity;          // names the card, the driver and the build
  double seconds = 20;
  int rounds = 1;
  std::function<void(double fraction)> on_progress;
};

struct TuningReport {
  std::vector<TunedStep> steps;  // none if nothing was measured
  std::filesystem::path store;   // empty if the choices were not kept
  std::vector<std::string> notes;
};

// Gives a device that has a Tuning its stored choices, and measures as the options ask. `run_step`
// runs and finishes one of the model's steps, of up to `most_tokens`.
TuningReport tune_device(Backend& device, const std::function<void(int tokens)>& run_step,
                         int most_tokens, const TuningOptions& options);

}  // namespace ternd
