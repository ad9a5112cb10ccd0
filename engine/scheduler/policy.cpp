#include "engine/scheduler/policy.h"

#include <algorithm>
#include <optional>

namespace ternd::policy {
namespace {

int64_t turns_taken(const Sequence& sequence) {
  return (sequence.placement.prefill_served + sequence.placement.step_tokens) / kTurnTokens;
}

}  // namespace

Sequence& choose_victim(std::span<Sequence* const> candidates) {
  return **std::max_element(candidates.begin(), candidates.end(), AdmissionOrder{});
}

// It joins the next round, not the present one, which a stream of newcomers could keep from ending.
void join_prefill(Sequence& newcomer, std::span<Sequence* const> running) {
  std::optional<int64_t> round;
  for (const Sequence* other : running) {
    if (other->is_decoding()) continue;
    if (!round || turns_taken(*other) < *round) round = turns_taken(*other);
  }
  newcomer.placement.prefill_served = round ? (*round + 1) * kTurnTokens : 0;
}

Sequence& choose_prefill(std::span<Sequence* const> prompts) {
  return **std::min_element(prompts.begin(), prompts.end(), [](Sequence* a, Sequence* b) {
    if (turns_taken(*a) != turns_taken(*b)) return turns_taken(*a) < turns_taken(*b);
    return AdmissionOrder{}(a, b);
  });
}

}  // namespace ternd::policy
