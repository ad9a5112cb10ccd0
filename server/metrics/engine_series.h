#pragma once

#include "engine/interface/stats.h"
#include "server/metrics/options.h"
#include "server/metrics/scope.h"

// The engine keeps its own totals, so each scrape copies them into a new registry.
namespace ternd::metrics {

void add_engine_series(const Scopes& in, const EngineStats& engine, const MetricsOptions& options);

}  // namespace ternd::metrics
