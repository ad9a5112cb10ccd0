#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "engine/architectures/model_spec.h"
#include "engine/gguf/file.h"
#include "engine/model/device_layout.h"
#include "kernels/weight_format.h"

namespace ternd {

// One expert's rows of one matrix, in a GPU's layout.
struct ExpertPart {
  WeightType type = WeightType::kF32;
  int rows = 0;
  int columns = 0;

  int64_t bytes() const { return rows * weight_format(type).compact_row_bytes(columns); }

  // What a product may read beyond the last row. It must be there, and floats must be finite.
  int64_t spare_bytes() const;
};

// A layer whose experts go through a cache. A slot holds one expert's parts, one after another.
struct CachedLayer {
  static constexpr std::array kRoles{TensorRole::kExpertsGate, TensorRole::kExpertsUp,
                                     TensorRole::kExpertsDown};

  int index = 0;  // in the model
  int used = 0;   // experts for each token
  std::array<ExpertPart, kRoles.size()> parts;

  static size_t part_of(TensorRole role);
  int64_t part_offset(size_t part) const;
  int64_t slot_bytes() const { return part_offset(parts.size()); }
};

// How one card's expert cache divides its memory. Each layer keeps the same number of experts. The
// others pass through buffers that the layers share, each of which holds all that one layer lacks.
struct ExpertCachePlan {
  std::vector<CachedLayer> layers;  // empty if the card needs no cache
  int experts = 0;                  // in each layer
  int kept = 0;                     // of those
  int buffers = 1;                  // with two, one is filled for the next layer

  int absent() const { return experts - kept; }
  int64_t largest_slot_bytes() const;
  int64_t card_bytes() const;
  int64_t expert_bytes() const;  // of them all, which are in pinned RAM
};

// The smallest size that a cache for the stage may have.
int64_t least_expert_cache_bytes(const gguf::File& file, const ModelSpec& model,
                                 const Stage& stage);

// The plan has no layers if Stage::expert_cache_bytes is 0, or holds all the stage's experts. If it
// is less than the least, the plan takes the least.
ExpertCachePlan plan_expert_cache(const gguf::File& file, const ModelSpec& model,
                                  const Stage& stage);

}  // namespace ternd
