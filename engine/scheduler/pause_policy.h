#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/sequence/fair_share.h"
#include "engine/sequence/sequence.h"

// Every choice between sequences: who gets a slot, who gets prefill tokens, and who is paused.
// Two sequences are compared by their tenants, within one tenant by their users, and within one
// user by age.
namespace ternd::policy {

// A prompt is given this many tokens in a row, so that its attention reads each page for many.
inline constexpr int kTurnTokens = 16;

bool is_admitted_before(const Sequence& a, const Sequence& b);

// Those without a slot go first, and then the owner with the most slots for its weight.
bool is_paused_before(const Sequence& a, const Sequence& b);

// Whether a running sequence has had its slot for long enough to lose it.
bool has_had_its_turn(const Sequence& holder, int64_t step);

// The holder's owner must have had no fewer tokens and have more slots, both for its weight, and
// the holder must have had its turn.
bool may_take_slot(const Sequence& taker, const Sequence& holder, int64_t step);

// For a taker that waits to be admitted. `allowance` is the most tokens that the holder may lose to
// another owner.
bool may_take_pages(const Sequence& taker, const Sequence& holder, int64_t step, int64_t allowance);

// Whether losing its pages is the price of fairness, rather than of a small pool or a slow reader.
bool loses_to_fairness(const Sequence& taker, const Sequence& holder);

// The first by `order` of the candidates that pass `test`, or null.
template <typename Test, typename Order>
Sequence* choose(std::span<Sequence* const> candidates, Test test, Order order) {
  Sequence* chosen = nullptr;
  for (Sequence* candidate : candidates) {
    if (test(*candidate) && (chosen == nullptr || order(*candidate, *chosen))) chosen = candidate;
  }
  return chosen;
}

// Gives a sequence that is about to run its place in the rota of its user's prompts.
void join_prefill(Sequence& newcomer, std::span<Sequence* const> running);

// Whether all the prompts would slow the stream of an owner that asks for less than theirs have.
bool needs_low_latency(std::span<Sequence* const> running);

// Prompt tokens are dealt to the one whose turn it is, counting what the step has already given.
void start_dealing(std::span<Sequence* const> prompts);
Sequence& choose_prefill(std::span<Sequence* const> prompts);
void deal_row(Sequence& prompt);

// Takes from `prompts` one that can have no more. If it is complete, those of busier owners go too,
// so that its first token does not wait for them.
void stop_dealing(Sequence& prompt, std::vector<Sequence*>& prompts);

}  // namespace ternd::policy
