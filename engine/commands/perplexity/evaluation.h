#pragma once

// engine/commands/perplexity scores a text in windows, and compares a cache type's distributions
// with those of an f16 cache, which it keeps in a baseline file.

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

// Scores the windows. It compares each row with `reference`, which must be an unread baseline of
// these windows, and adds each row to `record`. Either may be null.
Evaluation evaluate(const LoadedModel& model, const Windows& windows, BaselineReader* reference,
                    BaselineWriter* record, const Progress& on_progress = {});

}  // namespace ternd::perplexity
