#pragma once

#include "engine/base/sha256.h"
#include "engine/disk/model_store.h"
#include "engine/load/loader.h"

namespace ternd {

// Describes a loaded model to the disk tier. Its binding covers all but the prompt that decides the
// bytes of a page: the program, the files, the devices, what runs on each, and the cache's types,
// layout and calibration. It leaves out the sizes of the pool and the context, and the threads.
StoredModel stored_model(const gguf::File& file, const LoadOptions& options,
                         const LoadedModel& model, const RunnerLimits& limits,
                         const Sha256& calibration);

}  // namespace ternd
