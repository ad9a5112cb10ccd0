#include "engine/speculation/guesses.h"

#include <algorithm>

namespace ternd {
namespace {

constexpr int kIndexedTokensPerStep = 4096;

}  // namespace

Guesses::Guesses(Sequence& sequence, int room, Acceptance& acceptance)
    : sequence_(&sequence), acceptance_(&acceptance), length_(sequence.goal()), room_(room) {
  const Lookup& lookup = sequence.speculation.lookup;
  if (lookup.length() < length_ || lookup.match().strength == 0) return;
  while (count_ < room) add_chance(Evidence::of_match(lookup.match().strength + count_));
}

double Guesses::drafter_chance() const {
  return acceptance_->chance(Evidence::before_asking(sequence_->is_greedy()),
                             sequence_->speculation.bias);
}

bool Guesses::add(const DraftToken& guess) {
  count_ = from_drafter_;
  drafter_guesses_[from_drafter_++] = guess;
  sequence_->speculation.drafted_at = length_;
  if (!sequence_->add_draft(guess.token)) return false;
  add_chance(Evidence::of_model(guess.probability, sequence_->is_greedy()));
  return count_ < room_;
}

void Guesses::propose(int count) {
  if (from_drafter_ > 0) return sequence_->keep_drafts(count);
  const Lookup& lookup = sequence_->speculation.lookup;
  for (int i = 0; i < count; ++i) {
    if (!sequence_->add_draft(lookup.guess(sequence_->tokens(), i))) return;
  }
}

int Guesses::score() {
  const std::span<const Token> added = sequence_->tokens().subspan(length_);
  const int last = static_cast<int>(added.size()) - 1;
  const bool greedy = sequence_->is_greedy();
  AcceptanceBias& bias = sequence_->speculation.bias;
  int right = 0;
  for (; right < from_drafter_ && right <= last; ++right) {
    const DraftToken& guess = drafter_guesses_[right];
    const bool is_right = guess.token == added[right];
    acceptance_->observe(Evidence::of_model(guess.probability, greedy), is_right, bias);
    acceptance_->observe(Evidence::before_asking(greedy), is_right, bias);
    if (!is_right) break;
  }
  return std::min(right, last);
}

void Guesses::add_chance(const Evidence& evidence) {
  const double before = count_ == 0 ? 1 : chances_[count_ - 1];
  chances_[count_++] = before * acceptance_->chance(evidence, sequence_->speculation.bias);
}

void update_lookup(Sequence& sequence, Acceptance& acceptance) {
  const std::span<const Token> text = sequence.tokens();
  Lookup& lookup = sequence.speculation.lookup;
  const Position prompt = sequence.prompt_length();
  lookup.index(text, std::min(prompt, lookup.length() + kIndexedTokensPerStep));
  while (lookup.length() >= prompt && lookup.length() < std::ssize(text)) {
    if (const int strength = lookup.match().strength; strength > 0) {
      const bool right = lookup.guess(text, 0) == text[lookup.length()];
      acceptance.observe(Evidence::of_match(strength), right, sequence.speculation.bias);
    }
    lookup.advance(text);
  }
}

}  // namespace ternd
