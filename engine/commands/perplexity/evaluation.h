#pragma once

#include <optional>

#include "engine/commands/perplexity/baseline.h"
#include "engine/commands/perplexity/statistics.h"
#include "engine/commands/perplexity/windows.h"
#include "engine/load/loader.h"

namespace ternd::perplexity {

// How a run departs from a baseline.
struct Comparison {
  Estimate baseline_perplexity;
  Estimate divergence;  // the mean of KL(baseline || run), in nats
  double divergence_p99 = 0;
  Estimate top_token_agreement;  // the share of rows with the same likeliest token
};

struct Evaluation {
  Estimate perplexity;
  double bits_per_value = 0;  // of all the pages that a window holds, less a recurrent state
  std::optional<Comparison> comparison;
};

// Runs the windows. If there is a `reference`, which must be of these windows and unread, compares
// with it. If there is a `record`, adds every row to it.
Evaluation evaluate(const LoadedModel& model, const Windows& windows, BaselineReader* reference,
                    BaselineWriter* record, const Progress& on_progress = {});

}  // namespace ternd::perplexity
