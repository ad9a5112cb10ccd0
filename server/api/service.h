#pragma once

#include <cstdint>
#include <ctime>

#include "server/metrics/metrics.h"
#include "server/served_model.h"

namespace ternd::api {

// What the routes share once a model is loaded.
struct Service {
  explicit Service(const ServedModel& served)
      : model(served), metrics(served.name, served.metrics) {}

  // Steps are planned to take half a second at most.
  bool engine_is_stuck() const {
    constexpr double kLongestStepSeconds = 120;
    return model.engine.stats().step_age_seconds > kLongestStepSeconds;
  }

  const ServedModel& model;
  Metrics metrics;
  int64_t started = std::time(nullptr);
};

}  // namespace ternd::api
