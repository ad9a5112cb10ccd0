#pragma once

#include <span>

#include "server/metrics/model_sample.h"
#include "server/metrics/scope.h"

// The engine keeps its own totals, so each scrape copies them into a new registry.
namespace ternd::metrics {

void add_model_series(const Scopes& in, const ModelSample& model, const MetricAliases& also_as);

// llama-server's series have no labels, so they are sums over the models.
void add_llamacpp_series(const Scope& in, std::span<const ModelSample> models);

}  // namespace ternd::metrics
