#include "engine/scheduler/growth_forecast.h"

#include <algorithm>

#include "engine/interface/scheduling_constants.h"

namespace ternd {

// A reply that is still growing is taken to be half done.
void GrowthForecast::note_loss(const Sequence& victim, std::span<Sequence* const> holders) {
  if (victim.placement.status == Placement::Status::kBlocked) return;
  lost_tokens_ += victim.computed();
  for (const Sequence* holder : holders)
    reply_tokens_ = std::max(reply_tokens_, 2 * holder->generated());
}

void GrowthForecast::note_served(int tokens) {
  lost_tokens_ = std::max(0.0, lost_tokens_ - kRecomputedPerServedToken * tokens);
  if (lost_tokens_ == 0) reply_tokens_ = 0;
}

// The need peaks just before one of the sequences ends.
int GrowthForecast::pages_to_come(const Sequence& newcomer,
                                  std::span<Sequence* const> holders) const {
  if (reply_tokens_ == 0) return 0;
  const auto needed_after = [&](int steps) {
    steps = std::min(steps, tokens_to_come(newcomer));
    int pages = change_in_pages(newcomer, steps);
    for (const Sequence* holder : holders) {
      // Pages that another account releases may stay reserved for it, so they do not count.
      const int change = change_in_pages(*holder, steps);
      if (change > 0 || holder->lease.account == newcomer.lease.account) pages += change;
    }
    return pages;
  };
  int most = std::max(0, needed_after(tokens_to_come(newcomer)));
  for (const Sequence* holder : holders)
    most = std::max(most, needed_after(tokens_to_come(*holder)));
  return most;
}

int GrowthForecast::tokens_to_come(const Sequence& sequence) const {
  return std::min(sequence.tokens_left(),
                  std::max(reply_tokens_ - sequence.generated(), kPageTokens));
}

int GrowthForecast::change_in_pages(const Sequence& sequence, int steps) const {
  if (sequence.placement.status == Placement::Status::kBlocked) return 0;
  const Position length = steps <= tokens_to_come(sequence) ? sequence.goal() + steps : 0;
  const auto held = [this](int pages) {
    return pages + limits_.window_pages * std::min(pages, window_blocks(limits_) + 1);
  };
  return held(pages_for(length)) - held(pages_for(sequence.goal()));
}

}  // namespace ternd
