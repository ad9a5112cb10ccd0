#pragma once

// Cuts a step into chunks of consecutive rows, so that several cards can work on it at once.

#include <vector>

#include "engine/model/state_plan.h"
#include "engine/model/weights.h"
#include "kernels/batch.h"

namespace ternd {

// An estimate of a pass's time, as bytes that the cards would read in that time.
struct PassCosts {
  static PassCosts of(const ModelSpec& model, const Weights& weights, const StatePlan& state,
                      int step_tokens);

  double dense_bytes = 0;  // of the weights that every row is multiplied by
  double expert_bytes = 0;
  double expert_share = 0;  // of those, for one row
  double token_bytes = 0;   // of the cache
  int rows_per_read = 1;    // multiplying so many rows takes as long as reading the weights
};

// Gives the first row of each chunk, and then the number of rows. N chunks take N + `idle_rounds`
// rounds, and each reads the weights again, so a step with little work stays whole. No cut parts a
// tentative run, or rows that are joined.
std::vector<int> cut_step(const Batch& step, const PassCosts& costs, int idle_rounds);

// Makes `chunk` the batch of the rows [first, end).
void slice_batch(const Batch& step, int first, int end, Batch& chunk);

}  // namespace ternd
