#include "engine/speculation/drafter_trial.h"

#include <algorithm>

#include "engine/interface/scheduling_constants.h"

namespace ternd {
namespace {

constexpr int kTrialGuesses = 6;
constexpr int kTokensBetweenTrials = 16;

}  // namespace

bool DrafterTrial::wants(const Sequence& sequence) {
  const Position drafted_at = sequence.speculation.drafted_at[static_cast<int>(style_)];
  const bool is_due = drafted_at == 0 || sequence.goal() - drafted_at >= kTokensBetweenTrials;
  if (subject_ == nullptr && rest_seconds_ == 0 && is_due) {
    subject_ = &sequence;
    guesses_left_ = kTrialGuesses;
  }
  return subject_ == &sequence;
}

void DrafterTrial::on_pass(double seconds, bool guessed) {
  rest_seconds_ += seconds / kTrialTimeShare;
  if (guessed && --guesses_left_ == 0) subject_ = nullptr;
}

void DrafterTrial::on_step(double seconds) {
  rest_seconds_ = std::max(0.0, rest_seconds_ - seconds);
}

void DrafterTrial::abandon(const Sequence& sequence) {
  if (subject_ == &sequence) subject_ = nullptr;
}

void DrafterTrial::end_as_useful(const Sequence& sequence) {
  if (subject_ == &sequence) *this = DrafterTrial(style_);
}

}  // namespace ternd
