#include "engine/commands/bench/summary.h"

#include <algorithm>

namespace ternd::bench {
namespace {

double sort_for_median(std::vector<double>& values) {
  std::sort(values.begin(), values.end());
  return (values.at((values.size() - 1) / 2) + values.at(values.size() / 2)) / 2;
}

}  // namespace

Summary summarize(const Workload& workload, std::span<const Sample> samples,
                  const Traffic& traffic) {
  Summary summary{.workload = workload,
                  .cache_bytes = workload.pages(traffic.state_pages, traffic.precise_pages,
                                                traffic.window, traffic.step_tokens) *
                                 traffic.page_bytes};
  std::vector<double> bandwidths;
  for (const Sample& sample : samples) {
    const int64_t window_tokens =
        std::min(sample.context_tokens, sample.tokens * traffic.window.tokens);
    const int64_t bytes = sample.steps * traffic.weight_bytes +
                          (sample.context_tokens + window_tokens * traffic.window.pages) *
                              (traffic.page_bytes / kPageTokens) +
                          sample.tokens * 2 * traffic.state_pages * traffic.page_bytes;
    summary.runs.push_back(static_cast<double>(sample.tokens) / sample.seconds);
    bandwidths.push_back(static_cast<double>(bytes) / 1e9 / sample.seconds);
  }
  summary.tokens_per_second = sort_for_median(summary.runs);
  if (workload.phase == Phase::kDecode) summary.gigabytes_per_second = sort_for_median(bandwidths);
  return summary;
}

}  // namespace ternd::bench
