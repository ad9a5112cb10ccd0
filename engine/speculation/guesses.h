#pragma once

#include <array>
#include <span>

#include "engine/sequence/draft_acceptance.h"
#include "engine/sequence/sequence.h"

namespace ternd {

// One sequence's candidates for a step's drafts: from its own text, until the model makes any.
class Guesses {
 public:
  // `room` is the most drafts that it may have.
  Guesses(Sequence& sequence, int room, Acceptance& acceptance);

  Sequence& sequence() const { return *sequence_; }
  int room() const { return room_; }
  int from_model() const { return from_model_; }
  int gained() const { return sequence_->goal() - length_; }  // tokens, in the step

  // For each, the chance that it and all before it are right.
  std::span<const double> chances() const { return std::span(chances_).first(count_); }

  // The chance that the model's next guess will be right.
  double model_chance() const;

  // Adds the model's guess to the sequence's drafts. Returns whether another may follow.
  bool add(const DraftToken& guess);

  // Leaves the sequence with the first `count` as its drafts, or fewer if it refuses one.
  void propose(int count);

  // Once the step has added its tokens, learns from the model's guesses that they bear on, verified
  // or not. Returns how many of those were right and are not the sequence's last token.
  int score();

 private:
  void add_chance(const Evidence& evidence);

  Sequence* sequence_;
  Acceptance* acceptance_;
  Position length_;  // of the sequence before the step
  int room_;
  int count_ = 0;
  int from_model_ = 0;  // includes a last one that the sequence refused
  std::array<double, kMaxDraftTokens> chances_{};
  std::array<DraftToken, kMaxDraftTokens> model_guesses_{};
};

// Brings the sequence's lookup up to date, and learns from what it would have guessed. A long
// prompt takes several calls.
void follow_text(Sequence& sequence, Acceptance& acceptance);

}  // namespace ternd
