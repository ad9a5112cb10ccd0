#pragma once

#include <array>
#include <vector>

#include "engine/interface/stats.h"
#include "engine/model/expert_cache_plan.h"
#include "engine/model/expert_ranking.h"
#include "kernels/backend.h"
#include "kernels/reference/routing.h"

namespace ternd {

// Holds a stage's experts in pinned RAM, and brings each step's to the card. The card computes the
// same products wherever an expert lies, so no result depends on what is kept.
//
// The host waits for each layer's router. All earlier operations have then ended, so a copy may
// overwrite any slot that this layer does not need.
class ExpertCache {
 public:
  // Throws an Error if the back end cannot cache experts, or if the system will not pin them.
  ExpertCache(Backend& backend, ExpertCachePlan plan);

  // The matrix in RAM that takes the rows of all the layer's experts.
  const Matrix& source(int layer, TensorRole role) const;

  // Call this once the sources have their rows.
  void fill_slots();

  // Waits for the logits, and starts to copy the chosen experts that the card lacks. Operations
  // that are given before `add_experts` run meanwhile.
  void fetch(int layer, Rows router_logits);

  // As Backend::add_experts, for the layer and the logits of the last `fetch`.
  void add_experts(const ProductInput& input, Experts experts, Rows router_logits, Rows output);

  const ExpertCacheStats& stats() const { return stats_; }

  // The steps so far were made up, and say nothing of what requests will need.
  void forget_steps();

 private:
  struct Layer {
    CachedLayer shape;
    std::array<Matrix, CachedLayer::kRoles.size()> sources;
    int64_t slot_bytes = 0;
    Buffer slots;   // of the kept experts
    Buffer buffer;  // which the others pass through
    ExpertRanking ranking;
  };

  Matrix pin(const ExpertPart& part);
  size_t position_of(int layer) const;
  void count_choices(Rows router_logits, int used);
  static Buffer kept_slot(const Layer& layer, int expert);
  Buffer passing_slot(const Layer& layer, int slot) const;
  void copy_expert(const Layer& layer, int expert, Buffer slot);
  void prefetch(const Layer& layer);

  Backend& backend_;
  ExpertCachePlan plan_;
  int64_t passing_bytes_;  // of a slot of a buffer
  std::vector<Layer> layers_;
  const Layer* to_prefetch_ = nullptr;  // once the present layer's operations have started
  const Layer* prefetched_ = nullptr;   // its buffer gets all its absent experts, in order
  ExpertCacheStats stats_;

  // Of the last `fetch`.
  std::vector<float> logits_;
  std::vector<reference::ExpertChoice> choices_;
  std::vector<int> tokens_;  // that chose each expert
  std::vector<ExpertPlace> places_;
};

}  // namespace ternd
