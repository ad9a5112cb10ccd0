#pragma once

#include <span>

namespace ternd::reference {

struct ExpertChoice {
  int expert = 0;
  float weight = 0;
};

// Chooses the experts with the largest logits, the lower of two that tie, and weights them by the
// softmax of the chosen logits.
void route(std::span<const float> logits, std::span<ExpertChoice> choices);

}  // namespace ternd::reference
