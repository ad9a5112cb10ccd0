#include "engine/scheduler/pause_policy.h"

#include <algorithm>
#include <optional>
#include <tuple>
#include <utility>

namespace ternd::policy {
namespace {

using Status = Placement::Status;

// A sequence keeps its slot for this many tokens or steps, whichever come first.
constexpr int kShortestRun = 16;

// The shares by which two sequences compete. They are the same if the user is.
std::pair<const Share*, const Share*> rivals(const Sequence& a, const Sequence& b) {
  if (&tenant_of(a) != &tenant_of(b)) return {&tenant_of(a), &tenant_of(b)};
  return {a.placement.user, b.placement.user};
}

// Its owner has all that it asked for, and still fewer slots for its weight than the other's.
bool is_more_modest(const Sequence& sequence, const Sequence& other) {
  const auto [modest, busy] = rivals(sequence, other);
  return !modest->is_waiting() && modest->slots_for_weight() < busy->slots_for_weight();
}

int64_t turns_taken(const Sequence& sequence) {
  return (sequence.placement.prefill_served + sequence.placement.step_tokens) / kTurnTokens;
}

bool is_dealt_to_before(const Sequence* a, const Sequence* b) {
  const auto rank = [](const Share& share, const Sequence& sequence) {
    return std::tuple(share.service + share.dealt / share.weight, share.running, share.serial,
                      turns_taken(sequence), sequence.id());
  };
  const auto [of_a, of_b] = rivals(*a, *b);
  return rank(*of_a, *a) < rank(*of_b, *b);
}

}  // namespace

bool is_admitted_before(const Sequence& a, const Sequence& b) {
  const auto [of_a, of_b] = rivals(a, b);
  return of_a == of_b ? a.id() < b.id() : Share::LeastServedFirst{}(of_a, of_b);
}

bool is_paused_before(const Sequence& a, const Sequence& b) {
  const auto rank = [](const Share& share, const Sequence& sequence) {
    const Status status = sequence.placement.status;
    return std::tuple(status == Status::kBlocked, status == Status::kQueued,
                      share.slots_for_weight(), share.service, share.serial, sequence.id());
  };
  const auto [of_a, of_b] = rivals(a, b);
  return rank(*of_a, a) > rank(*of_b, b);
}

bool has_had_its_turn(const Sequence& holder, int64_t step) {
  const Placement& placement = holder.placement;
  return placement.charged - placement.charged_at_start >= kShortestRun ||
         step - placement.started_at_step >= kShortestRun;
}

bool may_take_slot(const Sequence& taker, const Sequence& holder, int64_t step) {
  const auto [under, over] = rivals(taker, holder);
  return under->service <= over->service && under->slots_for_weight() < over->slots_for_weight() &&
         has_had_its_turn(holder, step);
}

bool may_take_pages(const Sequence& taker, const Sequence& holder, int64_t step,
                    int64_t allowance) {
  if (loses_to_fairness(taker, holder) && holder.computed() > allowance) return false;
  switch (holder.placement.status) {
    case Status::kRunning: return may_take_slot(taker, holder, step);
    case Status::kQueued: return is_admitted_before(taker, holder);
    default: return true;
  }
}

bool loses_to_fairness(const Sequence& taker, const Sequence& holder) {
  return holder.placement.status != Status::kBlocked &&
         taker.placement.user != holder.placement.user;
}

// It joins the next round, not the present one, which a stream of newcomers could keep from ending.
void join_prefill(Sequence& newcomer, std::span<Sequence* const> running) {
  std::optional<int64_t> round;
  for (const Sequence* other : running) {
    if (other->is_decoding() || other->placement.user != newcomer.placement.user) continue;
    if (!round || turns_taken(*other) < *round) round = turns_taken(*other);
  }
  newcomer.placement.prefill_served = round ? (*round + 1) * kTurnTokens : 0;
}

// A stream gains one token a step however long the step is, so its share lies in short steps.
bool needs_low_latency(std::span<Sequence* const> running) {
  return std::any_of(running.begin(), running.end(), [&](const Sequence* stream) {
    const auto asks_for_less = [stream](const Sequence* prompt) {
      return prompt->is_decoding() || is_more_modest(*stream, *prompt);
    };
    return stream->is_decoding() && std::all_of(running.begin(), running.end(), asks_for_less);
  });
}

void start_dealing(std::span<Sequence* const> prompts) {
  for (const Sequence* prompt : prompts)
    prompt->placement.user->dealt = tenant_of(*prompt).dealt = 0;
}

Sequence& choose_prefill(std::span<Sequence* const> prompts) {
  return **std::min_element(prompts.begin(), prompts.end(), is_dealt_to_before);
}

void deal_row(Sequence& prompt) {
  ++prompt.placement.step_tokens;
  ++prompt.placement.user->dealt;
  ++tenant_of(prompt).dealt;
}

void stop_dealing(Sequence& prompt, std::vector<Sequence*>& prompts) {
  std::erase(prompts, &prompt);
  if (prompt.computed() + prompt.placement.step_tokens < prompt.goal()) return;
  std::erase_if(prompts, [&](const Sequence* other) { return is_more_modest(prompt, *other); });
}

}  // namespace ternd::policy
