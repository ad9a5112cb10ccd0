#pragma once

#include <optional>
#include <span>
#include <vector>

#include "engine/commands/bench/benchmark.h"

namespace ternd::bench {

// What a decode step moves to and from memory.
struct Traffic {
  int64_t weight_bytes = 0;  // read once a step
  int64_t page_bytes = 0;    // for every kPageTokens tokens of each stream's context
  int state_pages = 0;       // read and then written, for each stream
  int precise_pages = 0;  // each stream's lead and tail pages, of which too little is read to count
  WindowPlan window;
  int step_tokens = 0;
};

// Figures are medians over the runs, and totals over the streams.
struct Summary {
  Workload workload;
  double tokens_per_second = 0;
  std::vector<double> runs;                    // each one's tokens a second, slowest first
  std::optional<double> gigabytes_per_second;  // not for prefill, which arithmetic limits
  int64_t cache_bytes = 0;                     // of the pages that the workload uses
};

Summary summarize(const Workload& workload, std::span<const Sample> samples,
                  const Traffic& traffic);

}  // namespace ternd::bench
