#pragma once

#include <vector>

#include "kernels/tuning.h"

namespace ternd::vulkan {

// What the tuner may choose for each shape of operation, in the order in which it does so.
enum class KnobId { kTileTokens, kCooperative, kThreads, kPanels, kLanes, kTaskQueries };

inline std::vector<Knob> list_knobs() {
  return {
      // The tokens that share one reading of the weights. Up to four need no shared memory.
      {"tile_tokens", {2, 4, 16, 32, 64}},
      // Whether larger tiles go to the card's matrix units.
      {"cooperative", {0, 1}},
      // For up to four tokens: the threads of a group, and the panels of 16 rows that it takes.
      {"threads", {64, 128, 256}},
      {"panels", {1, 2}},
      // The subgroup size of a product, on a card that has several.
      {"lanes", {8, 16, 32, 64}},
      // The queries that share one reading of the keys and values.
      {"task_queries", {2, 4, 8}},
  };
}

}  // namespace ternd::vulkan
