#pragma once

#include <vector>

#include "kernels/tuning.h"

namespace ternd::cuda {

// What the tuner may choose for each shape of operation, in the order in which it does so.
enum class KnobId {
  kEarlyStart,
  kThreads,
  kOwnPrefetch,
  kEarlyPrefetch,
  kTileTokens,
  kTileSplit,
  kTileWarps,
  kTileStages,
  kTaskQueries,
  kDeltaNetLaunches,
};

inline std::vector<Knob> list_knobs() {
  return {
      // Whether a launch may begin before the one before it has ended, from sm_90 on.
      {"early_start", {0, 1}},
      // The threads in a block of a one-token product.
      {"threads", {256, 384, 512, 768}},
      // Nanoseconds of the memory's bandwidth: how much of its weights a product asks L2 for before
      // it needs them, and how much the launch before it asks for on its behalf.
      {"own_prefetch", {0, 1250, 2500, 5000}},
      {"early_prefetch", {0, 1250, 2500, 5000}},
      // For a product of several tokens: the tokens of a block, whether several warps share each
      // row, the panels of rows that a block takes at a time, and the depth of its ring of loads.
      {"tile_tokens", {8, 16, 32, 64}},
      {"tile_split", {0, 1}},
      {"tile_warps", {1, 2, 4, 6, 8}},
      {"tile_stages", {2, 3, 4, 6, 8}},
      // The queries that share one reading of the keys and values.
      {"task_queries", {32, 64}},
      // With three, the convolution and the norm run across tokens in launches of their own.
      {"delta_net_launches", {1, 3}},
  };
}

}  // namespace ternd::cuda
