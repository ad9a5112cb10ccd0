#include "engine/speculation/guesses.h"

#include <algorithm>

namespace ternd {
namespace {

constexpr int kIndexedTokensPerStep = 4096;

}  // namespace

Guesses::Guesses(Sequence& sequence, int room, Acceptance& acceptance, const RecentReplies* replies)
    : sequence_(&sequence), acceptance_(&acceptance), length_(sequence.goal()), room_(room) {
  if (room == 0) return;
  if (sequence.cursor() != nullptr) read_constraint();
  // Lookup uses whichever of its two matches is likelier to go on.
  const bool recalls =
      replies != nullptr && look_up(replies, 0).chance > look_up(nullptr, 0).chance;
  guess_from_text(recalls ? replies : nullptr);
}

void Guesses::read_constraint() {
  const std::vector<DictatedToken> tokens = sequence_->cursor()->dictated();
  for (; from_constraint_ < std::min<int64_t>(room_, std::ssize(tokens)); ++from_constraint_) {
    const auto [token, has_chosen_space] = tokens[from_constraint_];
    const bool is_last = from_constraint_ + 1 == std::ssize(tokens);
    dictated_[from_constraint_] = {token, Evidence::of_dictated(has_chosen_space, is_last)};
  }
}

// Lookup and the constraint both guess for as long as they agree, and then one of them goes on.
void Guesses::guess_from_text(const RecentReplies* replies) {
  bool follows_lookup = true;
  bool follows_constraint = true;
  while (count_ < room_) {
    const Guess found = follows_lookup ? look_up(replies, count_) : Guess{};
    Guess best = found;
    if (follows_constraint && count_ < from_constraint_) {
      const auto& [token, evidence] = dictated_[count_];
      const double chance = chance_of(evidence);
      const bool overrules = evidence.grade == Evidence::kPlainlyDictated && token != found.token;
      if (overrules || chance > found.chance) best = {token, chance};
      follows_constraint = token == best.token;
    }
    if (best.chance == 0) return;
    follows_lookup = found.chance > 0 && found.token == best.token;
    text_guesses_[count_] = best.token;
    add_chance(best.chance);
  }
}

// Reads the replies, or the sequence's own text if they are null.
Guesses::Guess Guesses::look_up(const RecentReplies* replies, int ahead) const {
  const Lookup& lookup = sequence_->speculation.lookup;
  const Lookup::Match& match = replies != nullptr ? lookup.recalled() : lookup.match();
  if (lookup.length() < length_ || match.strength == 0) return {};
  if (replies == nullptr) {
    // The tokens under a picture are only placeholders.
    const std::span<const MediaSpan> spans = spans_from(sequence_->media(), match.next);
    if (!spans.empty() && spans.front().first <= match.next + ahead) return {};
  }
  const Token token = replies != nullptr ? (*replies)[match.next + ahead]
                                         : lookup.guess(sequence_->tokens(), ahead);
  if (token == RecentReplies::kGap) return {};
  return {token, chance_of(Evidence::of_match(match.strength + ahead, replies != nullptr))};
}

double Guesses::drafter_chance() const {
  return chance_of(Evidence::before_asking(style_, sequence_->is_greedy()));
}

bool Guesses::add(const DraftToken& guess) {
  count_ = from_drafter_;
  drafter_guesses_[from_drafter_++] = guess;
  sequence_->speculation.drafted_at[static_cast<int>(style_)] = length_;
  if (!sequence_->add_draft(guess.token)) return false;
  add_chance(chance_of(Evidence::of_model(style_, guess.probability, sequence_->is_greedy())));
  return count_ < room_;
}

void Guesses::propose(int count) {
  if (from_drafter_ > 0) return sequence_->keep_drafts(count);
  for (int i = 0; i < count; ++i) {
    if (!sequence_->add_draft(text_guesses_[i])) return;
  }
}

int Guesses::score() {
  const std::span<const Token> added = sequence_->tokens().subspan(length_);
  const int last = static_cast<int>(added.size()) - 1;
  const bool greedy = sequence_->is_greedy();
  AcceptanceBias& bias = sequence_->speculation.bias;
  for (int i = 0; i < from_constraint_ && i <= last; ++i) {
    const bool is_right = dictated_[i].token == added[i];
    acceptance_->observe(dictated_[i].evidence, is_right, bias);
    if (!is_right) break;
  }
  int right = 0;
  for (; right < from_drafter_ && right <= last; ++right) {
    const DraftToken& guess = drafter_guesses_[right];
    const bool is_right = guess.token == added[right];
    acceptance_->observe(Evidence::of_model(style_, guess.probability, greedy), is_right, bias);
    acceptance_->observe(Evidence::before_asking(style_, greedy), is_right, bias);
    if (!is_right) break;
  }
  return std::min(right, last);
}

double Guesses::chance_of(const Evidence& evidence) const {
  return acceptance_->chance(evidence, sequence_->speculation.bias);
}

void Guesses::add_chance(double chance) {
  const double before = count_ == 0 ? 1 : chances_[count_ - 1];
  chances_[count_++] = before * chance;
}

void update_lookup(Sequence& sequence, Acceptance& acceptance, const RecentReplies* replies) {
  const std::span<const Token> text = sequence.tokens();
  Lookup& lookup = sequence.speculation.lookup;
  const Position prompt = sequence.prompt_length();
  lookup.index(text, std::min(prompt, lookup.length() + kIndexedTokensPerStep));
  while (lookup.length() >= prompt && lookup.length() < std::ssize(text)) {
    const auto learn = [&](Token guess, int strength, bool is_recalled) {
      acceptance.observe(Evidence::of_match(strength, is_recalled), guess == text[lookup.length()],
                         sequence.speculation.bias);
    };
    if (const int strength = lookup.match().strength; strength > 0) {
      learn(lookup.guess(text, 0), strength, false);
    }
    if (const auto [next, strength] = lookup.recalled(); strength > 0 && replies != nullptr) {
      learn((*replies)[next], strength, true);
    }
    lookup.advance(text, replies);
  }
}

}  // namespace ternd
