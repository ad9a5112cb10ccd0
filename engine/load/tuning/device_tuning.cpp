#include "engine/load/tuning/device_tuning.h"

#include <algorithm>
#include <chrono>

#include "engine/base/error.h"
#include "engine/load/tuning/tuning_store.h"

namespace ternd {
namespace {

// One step for each token class, the most important first: one stream, a few streams or drafts,
// whole chunks of a prompt, and then the smaller chunks that end one.
constexpr int kStepSizes[] = {1, 6, 16, 512, 32, 64, 128, 256};

double steady_seconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

ShapeSeconds time_shapes(Backend& device, const std::function<void(int)>& run_step, int tokens) {
  std::vector<OperationTime> profile;
  device.set_profile(&profile);
  run_step(tokens);
  device.set_profile(nullptr);
  ShapeSeconds times;
  for (const OperationTime& time : profile) {
    times[time.operation.shape] += time.seconds + time.idle_seconds;
  }
  return times;
}

}  // namespace

TuningReport tune_device(Backend& device, const std::function<void(int tokens)>& run_step,
                         int most_tokens, const TuningOptions& options) {
  using enum TuningOptions::When;
  Tuning& tuning = *device.tuning();
  const TuningStore store(options.folder, options.identity);
  TuningReport report;
  std::set<OperationShape> stored;
  try {
    if (!options.folder.empty()) stored = store.load(tuning);
  } catch (const Error& error) {
    report.notes.push_back(fmt::format("{}; its choices are not used", error.what()));
  }
  if (options.when == kNever) return report;

  TunerSetup setup{.run_step = [&](int tokens) { return time_shapes(device, run_step, tokens); },
                   .now = steady_seconds,
                   .seconds = options.seconds,
                   .rounds = options.rounds,
                   .on_progress = options.on_progress};
  std::ranges::copy_if(kStepSizes, std::back_inserter(setup.step_sizes),
                       [&](int tokens) { return tokens <= most_tokens; });
  // A model counts as tuned once its decoding step is, even if a slow card had no time for the
  // rest.
  const auto is_stored = [&](const auto& time) { return stored.contains(time.first); };
  if (options.when == kFirstStart && std::ranges::all_of(setup.run_step(1), is_stored))
    return report;

  std::set<OperationShape> tuned = options.when == kAlways ? std::set<OperationShape>() : stored;
  report.steps = tune(tuning, setup, tuned);
  stored.merge(tuned);
  try {
    if (options.folder.empty()) fail("there is no cache folder");
    store.save(tuning, stored);
    report.store = store.path();
  } catch (const Error& error) {
    report.notes.push_back(fmt::format("the GPU's tuning could not be kept: {}", error.what()));
  }
  return report;
}

}  // namespace ternd
