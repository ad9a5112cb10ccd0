#include "engine/speculation/drafter_trial.h"

#include <algorithm>

namespace ternd {
namespace {

constexpr int kProbeGuesses = 6;
constexpr double kProbeShare = 0.005;
constexpr int kTokensBetweenProbes = 16;

}  // namespace

bool DrafterTrial::wants(const Sequence& sequence) {
  const Position asked_at = sequence.speculation.asked_at;
  const bool is_neglected = asked_at == 0 || sequence.goal() - asked_at >= kTokensBetweenProbes;
  if (subject_ == nullptr && rest_seconds_ == 0 && is_neglected) {
    subject_ = &sequence;
    guesses_left_ = kProbeGuesses;
  }
  return subject_ == &sequence;
}

void DrafterTrial::on_pass(double seconds, bool guessed) {
  rest_seconds_ += seconds / kProbeShare;
  if (guessed && --guesses_left_ == 0) subject_ = nullptr;
}

void DrafterTrial::on_step(double seconds) {
  rest_seconds_ = std::max(0.0, rest_seconds_ - seconds);
}

void DrafterTrial::abandon(const Sequence& sequence) {
  if (subject_ == &sequence) subject_ = nullptr;
}

void DrafterTrial::end_as_useful(const Sequence& sequence) {
  if (subject_ == &sequence) *this = {};
}

}  // namespace ternd
