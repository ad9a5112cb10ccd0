#include "engine/scheduler/slot_assigner.h"

#include <algorithm>
#include <utility>

#include "engine/scheduler/pause_policy.h"
#include "kernels/check.h"

namespace ternd {
namespace {

constexpr double kRecomputedPerServedToken = 0.03;

// Swapping a token through RAM is taken to cost this part of computing it.
constexpr int kLoadedPerRecomputedToken = 16;

// Looking up a long prompt is not free, so one that did not fit is tried again only when some
// sequence has moved, or a few steps have passed: more for a longer prompt.
constexpr int kRetrySteps = 4;
constexpr int kRetriedPagesPerStep = 16;

// Beyond this, a tenant's paused sequences take turns among themselves, or a crowd of users would
// fill the pool with replies that had hardly begun.
constexpr int kHoldersPerSlot = 3;

// In whole pages.
Position common_prefix(std::span<const Token> a, std::span<const Token> b) {
  const auto parting = std::mismatch(a.begin(), a.end(), b.begin(), b.end()).first;
  return page_start(static_cast<Position>(parting - a.begin()));
}

bool is_queued(const Sequence& sequence) {
  return sequence.placement.status == Placement::Status::kQueued;
}

}  // namespace

Admission::Admission(const RunnerLimits& limits, int slots, Cache& cache, Roster& roster)
    : slots_(std::min(slots, limits.step_tokens)),
      state_pages_(limits.state_pages),
      most_waiting_transfers_(2 * limits.pages),
      cache_(cache),
      roster_(roster),
      recompute_budget_(limits.context),
      most_allowance_(limits.context) {
  TERND_CHECK(slots_ > 0);
  TERND_CHECK(limits.pages >= pages_for_one_request(limits));
}

void Admission::settle(double now) {
  now_ = now;
  ++step_;
  cache_.set_time(now);
  grow_running();
  fill_slots();
  while (!has_free_slot() && take_over_a_slot()) fill_slots();
  resume_holders();
  force_a_start();
}

void Admission::earn_allowance(int served_tokens) {
  recompute_budget_ =
      std::min(most_allowance_, recompute_budget_ + kRecomputedPerServedToken * served_tokens);
  growth_.note_served(served_tokens);
}

Sequence* Admission::head() const {
  return roster_.everyone().is_waiting() ? &FairShare::first_of(roster_.everyone()) : nullptr;
}

void Admission::grow_running() {
  size_t grown = 0;
  while (grown < roster_.running().size()) {
    Sequence& sequence = *roster_.running()[grown];
    if (cache_.grow(sequence.lease, sequence.goal())) {
      ++grown;
    } else {
      free_pages_for(sequence);
      grown = 0;
    }
  }
}

void Admission::free_pages_for(Sequence& sequence) {
  if (roster_.holders().size() == 1) {
    // The pool holds any one request, so only the snapshot can be in the way.
    TERND_CHECK(sequence.lease.snapshot != nullptr);
    cache_.release_snapshot(sequence.lease);
    return;
  }
  Sequence& victim = *policy::choose(
      roster_.holders(),
      [&](const Sequence& holder) { return cache_.would_yield(holder.lease, sequence.lease); },
      policy::is_paused_before);
  growth_.note_loss(victim, roster_.holders());
  if (policy::loses_to_fairness(sequence, victim)) stake(victim);
  roster_.preempt(victim);
}

// Nothing new passes a head that does not fit, or small requests could keep a large one out.
void Admission::fill_slots() {
  while (has_free_slot() && head() != nullptr && try_start(*head())) {
  }
}

// Those that already have their pages may pass it: the sooner they end, the sooner it fits.
void Admission::resume_holders() {
  while (has_free_slot()) {
    Sequence* holder = policy::choose(roster_.holders(), is_queued, policy::is_admitted_before);
    if (holder == nullptr || !cache_.grow(holder->lease, holder->goal())) return;
    start(*holder);
  }
}

void Admission::force_a_start() {
  while (roster_.running().empty() && head() != nullptr && !is_backlogged()) {
    const auto any = [](const Sequence&) { return true; };
    if (!try_start(*head()) && !is_backlogged())
      roster_.preempt(*policy::choose(roster_.holders(), any, policy::is_paused_before));
  }
}

bool Admission::take_over_a_slot() {
  double most_service = -1;  // of the tenants that could lose one
  for (const Sequence* holder : roster_.running()) {
    if (!policy::has_had_its_turn(*holder, step_)) continue;
    most_service = std::max(most_service, tenant_of(*holder).service);
  }
  for (const Share* tenant : roster_.everyone().waiting) {
    if (tenant->service > most_service) break;
    Sequence* taker = challenger_of(*tenant);
    if (taker == nullptr) continue;
    Sequence* victim = policy::choose(
        roster_.running(),
        [&](const Sequence& holder) { return policy::may_take_slot(*taker, holder, step_); },
        policy::is_paused_before);
    if (victim == nullptr) continue;
    if (!try_start(*taker)) return false;
    if (std::ssize(roster_.running()) > slots_) {
      ++tenant_of(*victim).counters.slot_handovers;
      roster_.move(*victim, Status::kQueued);
    }
    return true;
  }
  return false;
}

Sequence* Admission::challenger_of(const Share& tenant) const {
  const std::span<Sequence* const> holders = roster_.holders();
  const auto is_own = [&](const Sequence* holder) {
    return &tenant_of(*holder) == &tenant && holder->placement.status != Status::kBlocked;
  };
  const int most = kHoldersPerSlot * slots_;
  if (std::ssize(holders) < most || std::count_if(holders.begin(), holders.end(), is_own) < most) {
    return &FairShare::first_of(tenant);
  }
  return policy::choose(
      holders, [&](const Sequence& holder) { return is_own(&holder) && is_queued(holder); },
      policy::is_admitted_before);
}

// Returns whether it has left the queue.
bool Admission::try_start(Sequence& sequence) {
  const int wait = std::max(kRetrySteps, pages_for(sequence.goal()) / kRetriedPagesPerStep);
  const auto epoch = [&] { return roster_.changes() + step_ / wait; };
  if (sequence.placement.refused_in == epoch()) return false;
  const bool has_pages = !sequence.lease.empty();
  if (!has_pages && is_backlogged()) return false;
  const auto look_up = [&] {
    if (has_pages) return Match{};
    return cache_.find(sequence.scope(), sequence.reusable_tokens(),
                       sequence.lease.parked.computed);
  };
  Match match = look_up();
  if (!has_pages && follow_a_leader(sequence, match)) return true;
  while (
      !(has_pages ? cache_.grow(sequence.lease, sequence.goal()) : take_pages(sequence, match))) {
    if (!preempt_for(sequence)) {
      sequence.placement.refused_in = epoch();
      return false;
    }
    match = look_up();  // parking the victim may have evicted a part of it from RAM
  }
  start(sequence);
  return true;
}

// If a running sequence is about to compute pages that this one needs, it waits for them.
bool Admission::follow_a_leader(Sequence& sequence, const Match& match) {
  for (Sequence* leader : roster_.running()) {
    if (leader->is_decoding() || leader->scope() != sequence.scope()) continue;
    const Position shared =
        common_prefix(sequence.reusable_tokens(), leader->tokens().first(leader->goal()));
    if (shared <= std::max(match.resumable, leader->computed())) continue;
    leader->keep_snapshot_at(shared);
    roster_.follow(sequence, *leader, shared);
    return true;
  }
  return false;
}

// It takes the pages for all its known tokens at once, and none for those it may generate. Beside
// others it must leave each a page to grow into, or it would be paused again within a few steps.
bool Admission::take_pages(Sequence& sequence, const Match& match) {
  const int others = static_cast<int>(roster_.running().size());
  const int growth = std::max(others + 1, growth_.pages_to_come(sequence, roster_.holders()));
  const int spare = others == 0 ? 0 : growth + state_pages_;
  const int64_t loaded_before = cache_.host_stats().pages_loaded;
  if (!cache_.acquire(sequence.lease, match, sequence.goal(), spare)) return false;
  // Two prompts part here, so a third may as well.
  if (match.paged > match.resumable) sequence.keep_snapshot_at(match.paged);
  const int64_t loaded_pages = cache_.host_stats().pages_loaded - loaded_before;
  const auto load_cost = static_cast<int>(loaded_pages * kPageTokens / kLoadedPerRecomputedToken);
  if (!sequence.was_admitted()) {
    count_lookup(sequence, match);
    if (load_cost > 0) FairShare::add_service(sequence, load_cost);
  }
  refund(sequence, std::max(0, sequence.placement.furthest - match.resumable) + load_cost);
  sequence.on_admitted(now_);
  return true;
}

bool Admission::preempt_for(const Sequence& taker) {
  const auto may_lose = [&](const Sequence& holder) {
    return cache_.would_yield(holder.lease, taker.lease) &&
           policy::may_take_pages(taker, holder, step_, static_cast<int64_t>(recompute_budget_));
  };
  Sequence* victim = policy::choose(roster_.holders(), may_lose, policy::is_paused_before);
  if (victim == nullptr) return false;
  if (policy::loses_to_fairness(taker, *victim)) stake(*victim);
  roster_.preempt(*victim);
  return true;
}

void Admission::start(Sequence& sequence) {
  sequence.placement.refused_in = -1;  // it will grow, and longer ones count epochs differently
  sequence.placement.started_at_step = step_;
  sequence.placement.charged_at_start = sequence.placement.charged;
  policy::join_prefill(sequence, roster_.running());
  roster_.move(sequence, Status::kRunning);
}

void Admission::stake(Sequence& holder) {
  holder.placement.staked = std::min(holder.computed(), static_cast<Position>(recompute_budget_));
  recompute_budget_ -= holder.placement.staked;
}

void Admission::refund(Sequence& sequence, int lost_tokens) {
  const Position staked = std::exchange(sequence.placement.staked, 0);
  recompute_budget_ =
      std::min(most_allowance_, recompute_budget_ + std::max(0, staked - lost_tokens));
}

void Admission::count_lookup(const Sequence& sequence, const Match& match) {
  TenantStats& counters = tenant_of(sequence).counters;
  counters.cache_query_tokens += sequence.prompt_length();
  counters.cache_hit_tokens += match.resumable;

  const std::span<const Token> sought = sequence.reusable_tokens();
  const Position whole_pages = page_start(sequence.prompt_length() - 1);
  const Position evicted = cache_.evicted_tokens(sequence.scope(), sought, match);
  misses_.no_snapshot += match.paged - match.resumable;
  misses_.evicted += evicted;
  misses_.unseen += std::ssize(sought) - match.paged - evicted;
  misses_.bypassed += whole_pages - std::ssize(sought);
  misses_.last_page += sequence.prompt_length() - whole_pages;
}

}  // namespace ternd
