#pragma once

// engine/load takes a model from a file to a Runner. It chooses the device (device_choice.h), works
// out how much memory the model needs (memory_plan.h) and what to give up if that does not fit
// (model_plan.h), and then loads the weights and tunes the device.

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "engine/draft/draft_source.h"
#include "engine/interface/encoder.h"
#include "engine/interface/picture.h"
#include "engine/interface/runner.h"
#include "engine/load/memory_plan.h"
#include "engine/load/projector_plan.h"
#include "engine/load/tuning/device_tuning.h"

namespace ternd {

class DiskTier;

struct DiskOptions {
  std::shared_ptr<DiskTier> tier;  // null if there is none; only a model that generates uses it
  std::string model_name;
};

struct OpenDevice {
  DeviceInfo info;
  std::shared_ptr<Backend> backend;
  std::optional<int64_t> allotted_bytes;  // of a budget; if unset, the model may take what is free
  std::string name;                       // this and the next are as in DeviceMemory
  double share = 0;
};

struct LoadOptions {
  // The main device and, if that is a GPU, any others and then the CPU. The model keeps only those
  // that it uses.
  std::vector<OpenDevice> devices;
  MemoryOptions memory;
  DraftOptions speculation;
  bool calibrate = true;  // false leaves a turbo cache with the plain codec's constants
  bool rehearse = true;   // false sizes a GPU's pool without a step, and leaves the GPU untuned
  std::function<void(double fraction)> on_progress;
  std::function<void(double fraction)> on_calibration_progress;
  TuningOptions tuning;  // each card's identity is put before this one's, and they share the time
  DiskOptions disk;
  ProjectorOptions projector;
};

struct TunedCard {
  Backend* backend = nullptr;
  TuningReport report;
};

struct LoadedModel {
  ModelSpec spec;
  MemoryPlan memory;
  std::string device;                       // for the log, such as "CPU (AVX2, 2 threads)"
  int64_t decode_bytes = 0;                 // of the weights that one token is multiplied by
  DraftKind draft_kind = DraftKind::kNone;  // of the runner's drafter
  std::vector<UserMessage> notes;           // for the log: what was left out, and why
  bool same_bits = true;  // false if this GPU's results depend on the batch in their last bits
  std::vector<TunedCard> tuning;
  std::vector<Backend*> backends;  // those in use, the main one first; the runner owns them
  std::unique_ptr<Runner> runner;  // null for an encoder
  std::unique_ptr<Encoder> encoder;
  // These three are empty without a projector.
  std::optional<PictureFormat> picture_format;
  std::unique_ptr<PictureEncoder> pictures;
  std::string picture_device;
};

// Copies the weights to the devices, so the files may be closed afterwards. Throws an Error for a
// model that is damaged, unsupported or too large, and for a device that fails.
LoadedModel load_model(const gguf::File& file, const LoadOptions& options);

}  // namespace ternd
