#pragma once

#include <cstdint>
#include <ctime>

#include "server/metrics/metrics.h"
#include "server/served_model.h"
#include "server/tenants/accounts.h"

namespace ternd::api {

// What the routes share once a model is loaded.
struct Service {
  Service(const ServedModel& served, Accounts& kept)
      : model(served), accounts(kept), metrics(served.name, served.metrics) {}

  bool engine_is_stuck() const {
    return model.engine.stats().step_age_seconds > longest_step_seconds;
  }

  const ServedModel& model;
  Accounts& accounts;
  Metrics metrics;
  int64_t started = std::time(nullptr);
  double longest_step_seconds = 120;  // they are planned to take half a second at most
};

}  // namespace ternd::api
