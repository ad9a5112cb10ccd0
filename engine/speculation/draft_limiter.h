#pragma once

#include <span>
#include <vector>

#include "engine/sequence/sequence.h"

namespace ternd {

// The sequences of one tenant in a step, or of one of its end users.
struct Party {
  const Share* user = nullptr;
  double weight = 0;
  int sequences = 0;
  double credit = 0;  // the mean of theirs

  // The longest step that it can afford, in plain steps, if its drafts yield so many tokens.
  double longest_step(double gain) const;
};

// Drafts lengthen everybody's step, so each party is kept from falling far below the speed of plain
// decoding. A sequence's credit is the tokens by which it is ahead of that least speed.
class DraftLimiter {
 public:
  // A candidate is a place in `running`.
  void begin(std::span<Sequence* const> running);

  std::span<const Party> parties() const { return parties_; }
  int party_of(int candidate) const { return party_of_[candidate]; }
  bool is_shared() const { return parties_.size() > 1; }

  // In plain steps: what all can afford if no draft is right.
  double spare_steps() const;

  // Takes what a step gave a sequence, and its time in plain steps.
  void settle(Sequence& sequence, int tokens, double steps) const;

 private:
  std::vector<Party> parties_;
  std::vector<int> party_of_;
};

}  // namespace ternd
