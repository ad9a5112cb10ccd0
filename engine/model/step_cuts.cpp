#include "engine/model/step_cuts.h"

#include <algorithm>
#include <span>
#include <utility>

namespace ternd {
namespace {

constexpr int kMostChunks = 8;

// The estimate is rough, so a step is cut only if that should leave at most this much of its time.
constexpr double kLongestCutTime = 0.9;

// A device's largest step is chosen far beyond the size at which its arithmetic is the limit.
constexpr int kReadsInLargestStep = 16;

// Element i is the work of the rows before row i, beyond reading the weights.
std::vector<double> work_before_rows(const Batch& step, const PassCosts& costs) {
  const double weight_bytes = costs.dense_bytes + costs.expert_share * costs.expert_bytes;
  std::vector<double> work{0};
  for (const Batch::Run& run : step.runs) {
    for (int row = run.first_row; row < run.first_row + run.rows; ++row) {
      const double cache_bytes = step.positions[row] * costs.token_bytes;
      work.push_back(work.back() + (weight_bytes + cache_bytes) / costs.rows_per_read +
                     (row == run.first_row ? cache_bytes : 0));
    }
  }
  return work;
}

const Batch::Run& run_of(const Batch& step, int row) {
  return *(std::ranges::upper_bound(step.runs, row, {}, &Batch::Run::first_row) - 1);
}

// A round lasts as long as its largest chunk. One that starts within a run reads its cache again.
double time_of(const Batch& step, std::span<const int> cuts, std::span<const double> work,
               const PassCosts& costs, int idle_rounds) {
  double longest = 0;
  for (size_t i = 1; i < cuts.size(); ++i) {
    const int first = cuts[i - 1];
    const double experts_read = std::min(1.0, costs.expert_share * (cuts[i] - first));
    const int tokens_read = first > run_of(step, first).first_row ? step.positions[first] : 0;
    longest = std::max(longest, costs.dense_bytes + experts_read * costs.expert_bytes +
                                    tokens_read * costs.token_bytes + work[cuts[i]] - work[first]);
  }
  return longest * static_cast<double>(std::ssize(cuts) - 1 + idle_rounds);
}

int last_place_to_cut(const Batch& step, int row) {
  const Batch::Run& run = run_of(step, row);
  if (run.is_tentative) return run.first_row;
  while (row > run.first_row && step.joined_ends[row - 1] > step.positions[row - 1]) --row;
  return row;
}

std::vector<int> cut_evenly(const Batch& step, std::span<const double> work, const PassCosts& costs,
                            int chunks) {
  const int rows = static_cast<int>(step.tokens.size());
  // Products are fastest on whole tiles of rows.
  const int tile = rows / chunks >= 2 * costs.rows_per_read ? 2 * costs.rows_per_read : 1;
  std::vector<int> cuts{0};
  for (int chunk = 1; chunk < chunks; ++chunk) {
    const double share = work.back() * chunk / chunks;
    auto even = std::ranges::lower_bound(work, share) - work.begin();
    if (even > 0 && share - work[even - 1] < work[even] - share) --even;
    const int row = (static_cast<int>(even) + tile / 2) / tile * tile;
    if (row >= rows) break;
    if (const int cut = last_place_to_cut(step, row); cut > cuts.back()) cuts.push_back(cut);
  }
  cuts.push_back(rows);
  return cuts;
}

}  // namespace

PassCosts PassCosts::of(const ModelSpec& model, const Weights& weights, const StatePlan& state,
                        int step_tokens) {
  PassCosts costs{.token_bytes = static_cast<double>(state.page_bytes) / kPageTokens,
                  .rows_per_read = divide_up(step_tokens, kReadsInLargestStep)};
  if (const ExpertsSpec& experts = model.experts(); experts.count > 0) {
    costs.expert_share = static_cast<double>(experts.used) / experts.count;
  }
  for (const WeightsByRole& layer : weights.layers) {
    for (int index = 0; index < kRoleCount; ++index) {
      const auto role = static_cast<TensorRole>(index);
      const Matrix& matrix = layer[role].matrix;
      if (matrix.rows == 0 || role == TensorRole::kEmbedding) continue;
      const bool is_routed = role == TensorRole::kExpertsGate || role == TensorRole::kExpertsUp ||
                             role == TensorRole::kExpertsDown;
      (is_routed ? costs.expert_bytes : costs.dense_bytes) += static_cast<double>(matrix.bytes());
    }
  }
  return costs;
}

std::vector<int> cut_step(const Batch& step, const PassCosts& costs, int idle_rounds) {
  const int rows = static_cast<int>(step.tokens.size());
  const std::vector<double> work = work_before_rows(step, costs);
  std::vector<int> best{0, rows};
  double least_time = kLongestCutTime * time_of(step, best, work, costs, idle_rounds);
  for (int chunks = 2; chunks <= std::min(rows, kMostChunks); ++chunks) {
    std::vector<int> cuts = cut_evenly(step, work, costs, chunks);
    const double time = time_of(step, cuts, work, costs, idle_rounds);
    if (time >= least_time) continue;
    least_time = time;
    best = std::move(cuts);
  }
  return best;
}

void slice_batch(const Batch& step, int first, int end, Batch& chunk) {
  const auto take = [&](const auto& from, auto& to) {
    to.assign(from.begin() + first, from.begin() + end);
  };
  chunk.clear();
  take(step.tokens, chunk.tokens);
  take(step.positions, chunk.positions);
  take(step.page_tables, chunk.page_tables);
  take(step.rope_positions, chunk.rope_positions);
  take(step.joined_ends, chunk.joined_ends);
  chunk.pages = step.pages;
  for (Batch::Run run : step.runs) {
    const int run_end = std::min(run.first_row + run.rows, end) - first;
    run.first_row = std::max(run.first_row - first, 0);
    run.rows = run_end - run.first_row;
    if (run.rows <= 0) continue;
    chunk.runs.push_back(run);
    if (run.is_tentative) chunk.make_tentative();
  }
  for (const int row : step.output_rows) {
    if (row >= first && row < end) chunk.output_rows.push_back(row - first);
  }
}

}  // namespace ternd
