#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "engine/interface/stats.h"
#include "server/metrics/options.h"

namespace ternd {

struct LoadedSample {
  EngineStats engine;
  MetricsOptions options;
  bool same_bits = true;
};

// What a scrape is told of one model.
struct ModelSample {
  std::string name;
  bool has_failed = false;  // at its last attempt to load
  int64_t loads = 0;
  int64_t load_failures = 0;
  int waiting = 0;  // requests, for it to be loaded
  int64_t memory_bytes = 0;
  std::optional<LoadedSample> loaded;
};

}  // namespace ternd
