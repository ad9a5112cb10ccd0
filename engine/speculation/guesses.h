#pragma once

#include <array>
#include <span>

#include "engine/sequence/draft_acceptance.h"
#include "engine/sequence/sequence.h"

namespace ternd {

// One sequence's possible drafts for a step. They come from lookup, unless the drafter adds any.
class Guesses {
 public:
  // `room` is the most drafts that it may have.
  Guesses(Sequence& sequence, int room, Acceptance& acceptance);

  Sequence& sequence() const { return *sequence_; }
  int room() const { return room_; }
  int from_drafter() const { return from_drafter_; }
  int gained() const { return sequence_->goal() - length_; }  // tokens that the step added

  // For each guess, the chance that it and all earlier guesses are right.
  std::span<const double> chances() const { return std::span(chances_).first(count_); }

  // The chance that the drafter's next guess will be right.
  double drafter_chance() const;

  // Adds the drafter's guess to the sequence's drafts. Returns whether another may follow.
  bool add(const DraftToken& guess);

  // Makes the first `count` guesses the sequence's drafts, or fewer if the sequence refuses one.
  void propose(int count);

  // Compares the drafter's guesses, verified or not, with the tokens that the step added, and
  // learns from that. Returns how many were right, not counting the sequence's last token.
  int score();

 private:
  void add_chance(const Evidence& evidence);

  Sequence* sequence_;
  Acceptance* acceptance_;
  Position length_;  // of the sequence before the step
  int room_;
  int count_ = 0;
  int from_drafter_ = 0;  // guesses, including a last one that the sequence refused
  std::array<double, kMaxDraftTokens> chances_{};
  std::array<DraftToken, kMaxDraftTokens> drafter_guesses_{};
};

// Brings the sequence's lookup up to date, and learns from what it would have guessed. A long
// prompt takes several calls.
void update_lookup(Sequence& sequence, Acceptance& acceptance);

}  // namespace ternd
