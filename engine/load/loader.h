#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "engine/architectures/model_spec.h"
#include "engine/draft/draft_source.h"
#include "engine/gguf/file.h"
#include "engine/interface/runner.h"
#include "engine/load/memory_plan.h"
#include "engine/load/tuning/device_tuning.h"

namespace ternd {

struct LoadOptions {
  MemoryOptions memory;
  DraftOptions speculation;
  int threads = 0;                 // 0: the physical cores within the cgroup quota
  bool reference_kernels = false;  // the scalar kernels, even where faster ones can run
  bool calibrate = true;           // false leaves a turbo cache the plain codec
  bool rehearse = true;  // false sizes a GPU's pool without a step, and leaves the GPU untuned
  std::function<void(double fraction)> on_progress;
  std::function<void(double fraction)> on_calibration_progress;
  std::shared_ptr<Backend> gpu;  // without one, the CPU has the whole model
  TuningOptions tuning;
};

struct LoadedModel {
  ModelConfig config;
  MemoryPlan memory;
  std::string device;                        // for the log, such as "CPU (AVX2, 2 threads)"
  std::vector<std::string> kernel_warnings;  // why slower CPU kernels are in use
  int64_t decode_bytes = 0;                  // of weights that one step reads
  DraftKind draft_kind = DraftKind::kNone;   // of the runner's drafter
  std::vector<std::string> notes;            // for the log: what was left out, and why
  bool same_bits = true;                     // false if the GPU's hardware breaks that promise
  TuningReport tuning;
  std::vector<Backend*> backends;  // the main one first; they last as long as the runner
  std::unique_ptr<Runner> runner;
};

// Copies the weights to the device, so the files may be closed afterwards. Throws an Error for a
// model that is damaged, unsupported or too large, and for a device that fails.
LoadedModel load_model(const gguf::File& file, const LoadOptions& options);

}  // namespace ternd
