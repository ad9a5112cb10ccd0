#pragma once

#include <array>
#include <span>

#include "engine/sequence/draft_acceptance.h"
#include "engine/sequence/reply_index.h"
#include "engine/sequence/sequence.h"

namespace ternd {

// One sequence's possible drafts for a step. They come from lookup and from the sequence's
// constraint, unless a drafter adds any.
class Guesses {
 public:
  // `room` is the most drafts that it may have. `replies` are those that its lookup draws on.
  Guesses(Sequence& sequence, int room, Acceptance& acceptance, const RecentReplies* replies);

  Sequence& sequence() const { return *sequence_; }
  int room() const { return room_; }
  int from_drafter() const { return from_drafter_; }
  int gained() const { return sequence_->goal() - length_; }  // tokens that the step added

  // For each guess, the chance that it and all earlier guesses are right.
  std::span<const double> chances() const { return std::span(chances_).first(count_); }
  double first_chance() const { return count_ > 0 ? chances_[0] : 0; }

  // Says which drafter the next two methods are about.
  void ask(DrafterStyle style) { style_ = style; }

  // The chance that the drafter's next guess will be right.
  double drafter_chance() const;

  // Adds the drafter's guess to the sequence's drafts. Returns whether another may follow.
  bool add(const DraftToken& guess);

  // Makes the first `count` guesses the sequence's drafts, or fewer if the sequence refuses one.
  void propose(int count);

  // Compares the guesses, verified or not, with the tokens that the step added, and learns from
  // that. Returns how many of the drafter's were right, not counting the sequence's last token.
  int score();

 private:
  // A guess, and the chance that it is right if those before it are. It is 0 where there is none.
  struct Guess {
    Token token = 0;
    double chance = 0;
  };

  struct Dictated {
    Token token = 0;
    Evidence evidence;
  };

  void read_constraint();
  void guess_from_text(const RecentReplies* replies);
  Guess look_up(const RecentReplies* replies, int ahead) const;
  double chance_of(const Evidence& evidence) const;
  void add_chance(double chance);

  Sequence* sequence_;
  Acceptance* acceptance_;
  Position length_;  // of the sequence before the step
  int room_;
  DrafterStyle style_ = DrafterStyle::kTokens;
  int count_ = 0;
  int from_drafter_ = 0;  // guesses, including a last one that the sequence refused
  int from_constraint_ = 0;
  std::array<double, kMaxDraftTokens> chances_{};
  std::array<Token, kMaxDraftTokens> text_guesses_{};  // those that need no drafter
  std::array<Dictated, kMaxDraftTokens> dictated_{};
  std::array<DraftToken, kMaxDraftTokens> drafter_guesses_{};
};

// Brings the sequence's lookup up to date, and learns from what it would have guessed. A long
// prompt takes several calls. `replies` may be null.
void update_lookup(Sequence& sequence, Acceptance& acceptance, const RecentReplies* replies);

}  // namespace ternd
