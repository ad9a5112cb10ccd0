#pragma once

#include <span>

#include "engine/sequence/sequence.h"

namespace ternd {

// Agents ask for far more tokens than they use, so normally no pages are set aside for replies.
// But once growing replies have cost some sequence its pages, admission leaves room for replies
// as long as those, until enough has been served to make the loss small.
class GrowthForecast {
 public:
  void note_loss(const Sequence& victim, std::span<Sequence* const> holders);
  void note_served(int tokens);

  // The most pages, beyond those for all their known tokens, that they will need at one time while
  // the newcomer runs.
  int pages_to_come(const Sequence& newcomer, std::span<Sequence* const> holders) const;

 private:
  int tokens_to_come(const Sequence& sequence) const;
  int change_in_pages(const Sequence& sequence, int steps) const;

  double unpaid_tokens_ = 0;
  int reply_tokens_ = 0;
};

}  // namespace ternd
