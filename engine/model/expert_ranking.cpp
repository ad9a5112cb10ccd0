#include "engine/model/expert_ranking.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace ternd {
namespace {

// A use counts half after so many more tokens.
constexpr float kHalfLifeTokens = 256;

// A larger step counts as so many tokens, so that one prompt does not outvote the running streams.
constexpr int kMostCountedRows = 32;

// A count that falls below this becomes 0, before it is a slow subnormal number.
constexpr float kLeastUses = 1e-6F;

}  // namespace

ExpertRanking::ExpertRanking(int experts, int slots)
    : slots_(experts, kAbsent), holders_(slots), uses_(experts) {
  std::iota(holders_.begin(), holders_.end(), 0);
  std::ranges::copy(holders_, slots_.begin());
}

void ExpertRanking::count(std::span<const int> tokens, int rows) {
  const auto counted = static_cast<float>(std::min(rows, kMostCountedRows));
  const float decay = std::exp2(-counted / kHalfLifeTokens);
  const float weight = counted / static_cast<float>(rows);
  for (size_t expert = 0; expert < uses_.size(); ++expert) {
    const float uses = uses_[expert] * decay + weight * static_cast<float>(tokens[expert]);
    uses_[expert] = uses < kLeastUses ? 0 : uses;
  }
}

bool ExpertRanking::admit(int expert, std::span<const int> tokens) {
  int weakest = expert;
  for (const int holder : holders_) {
    if (tokens[holder] == 0 && uses_[holder] < uses_[weakest]) weakest = holder;
  }
  if (weakest == expert) return false;
  std::swap(slots_[expert], slots_[weakest]);
  holders_[slots_[expert]] = expert;
  return true;
}

void ExpertRanking::forget_uses() { std::ranges::fill(uses_, 0.0F); }

}  // namespace ternd
