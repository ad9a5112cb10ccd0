#pragma once

#include <cstdint>
#include <random>
#include <span>
#include <vector>

#include "kernels/sampling.h"

namespace ternd::checks {

enum class RowShape { kPeaked, kNearlyFlat, kFlat, kFewValues, kRising, kDamaged };

inline constexpr RowShape kRowShapes[] = {RowShape::kPeaked, RowShape::kNearlyFlat,
                                          RowShape::kFlat,   RowShape::kFewValues,
                                          RowShape::kRising, RowShape::kDamaged};

std::vector<float> random_logits(RowShape shape, int size, std::mt19937& random);

// Ordinary and extreme settings. Every second trial has adjustments, and every third a mask.
class RandomDraw {
 public:
  RandomDraw(int size, int trial, std::mt19937& random);

  // Turns some of the rarer samplers on, and sometimes reports after sampling.
  void add_rare_samplers(std::mt19937& random);

  // The request points into this object.
  SampleRequest request() const;

 private:
  SampleRequest request_;
  std::vector<LogitAdjustment> adjustments_;
  std::vector<uint64_t> mask_;
};

// Lowers the request's thresholds slightly, if need be, until no rounding of a device's could put a
// token of the row on the other side of one and so change the result.
SampleRequest clear_of_edges(std::span<const float> row, SampleRequest request);

}  // namespace ternd::checks
