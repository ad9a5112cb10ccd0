#include "engine/scheduler/slot_assigner.h"

#include <algorithm>

#include "engine/interface/scheduling_constants.h"
#include "kernels/check.h"

namespace ternd {
namespace {

// Looking up a long prompt is not free, so one that did not fit is tried again only when some
// sequence has moved, or a few steps have passed: more for a longer prompt.
constexpr int kRetrySteps = 4;
constexpr int kRetriedPagesPerStep = 16;

bool is_queued(const Sequence& sequence) {
  return sequence.placement.status == Placement::Status::kQueued;
}

// Whether a sequence that can resume at `resumable` should wait for a source that has `shared`
// tokens in common with it. A read ends all at once, so the sequence must need half of it.
bool is_worth_awaiting(const Sequence& source, Position shared, Position resumable) {
  const Position loading_to = source.lease.loading_to;
  const Position gain = shared - std::max(resumable, source.computed());
  if (shared < loading_to) return 2 * gain >= loading_to - source.computed();
  return gain > 0 || loading_to > resumable;
}

}  // namespace

SlotAssigner::SlotAssigner(const RunnerLimits& limits, int slots, Cache& cache,
                           SequenceLists& lists, PausePolicy& pauses, DiskPolicy* disk)
    : slots_(std::min(slots, limits.step_tokens)),
      state_pages_(limits.state_pages),
      window_pages_(limits.window_pages),
      most_waiting_transfers_(2 * limits.pages),
      cache_(cache),
      lists_(lists),
      pauses_(pauses),
      disk_(disk) {
  TERND_CHECK(slots_ > 0);
  TERND_CHECK(limits.pages >= pages_for_one_request(limits));
}

void SlotAssigner::assign(double now) {
  now_ = now;
  ++step_;
  cache_.set_time(now);
  grow_running();
  reassign();
}

void SlotAssigner::reassign() {
  fill_slots();
  while (!has_free_slot() && take_over_a_slot()) fill_slots();
  resume_holders();
  // If the engine would otherwise stand idle, any paused sequence may lose its pages.
  while (lists_.running().empty() && lists_.root().is_waiting() && !is_backlogged()) {
    if (try_first_queued() || is_backlogged()) continue;
    if (!lists_.awaiting_input().empty()) {
      stalled_at_ = lists_.changes();
      return;
    }
    pauses_.free_any_pages();
  }
}

void SlotAssigner::report(EngineStats& stats) const {
  stats.cache_misses = misses_;
  stats.disk_hit_tokens = disk_hit_tokens_;
  stats.pictures.cached += cached_spans_;
}

// Returns whether another sequence has become the first in the queue. A tenant that waits for its
// own reads to end is passed over.
bool SlotAssigner::try_first_queued() {
  for (const OwnerNode* tenant : lists_.root().waiting) {
    Sequence& first = FairShare::first_of(*tenant);
    if (!is_crowded_out(first)) return try_start(first) || is_crowded_out(first);
  }
  return false;
}

void SlotAssigner::grow_running() {
  size_t grown = 0;
  while (grown < lists_.running().size()) {
    Sequence& sequence = *lists_.running()[grown];
    if (cache_.grow(sequence.lease, sequence.goal())) {
      ++grown;
    } else {
      pauses_.free_pages_to_grow(sequence);
      grown = 0;
    }
  }
}

// If the first in the queue does not fit, the rest wait too, or small requests could starve it.
void SlotAssigner::fill_slots() {
  while (has_free_slot() && try_first_queued()) {
  }
}

// Paused sequences that still have their pages may jump the queue: they free pages by finishing.
void SlotAssigner::resume_holders() {
  while (has_free_slot()) {
    Sequence* holder = first_by(is_served_before, lists_.holders(), is_queued);
    if (holder == nullptr || !cache_.grow(holder->lease, holder->goal())) return;
    start(*holder);
  }
}

// Moves one slot to a less served owner, if fairness calls for that, and returns whether it did.
bool SlotAssigner::take_over_a_slot() {
  double most_served = -1;  // of the tenants that could lose one
  for (const Sequence* holder : lists_.running()) {
    if (!PausePolicy::has_had_its_turn(*holder, step_)) continue;
    most_served = std::max(most_served, tenant_of(*holder).served);
  }
  for (const OwnerNode* tenant : lists_.root().waiting) {
    if (tenant->served > most_served) break;
    Sequence* taker = next_of_tenant(*tenant);
    if (taker == nullptr || is_crowded_out(*taker)) continue;
    Sequence* victim = pauses_.choose_slot_victim(*taker, step_);
    if (victim == nullptr) continue;
    if (!try_start(*taker)) return false;
    if (std::ssize(lists_.running()) > slots_) {
      ++tenant_of(*victim).counters.slot_handovers;
      lists_.move(*victim, Placement::Status::kQueued);
    }
    return true;
  }
  return false;
}

// A tenant that has begun many sequences must continue one of those. Otherwise a crowd of its
// users, taking turns, would fill the pool with replies that had hardly begun.
Sequence* SlotAssigner::next_of_tenant(const OwnerNode& tenant) const {
  const std::span<Sequence* const> holders = lists_.holders();
  const auto is_own = [&](const Sequence* holder) {
    return &tenant_of(*holder) == &tenant &&
           (is_queued(*holder) || holder->placement.status == Placement::Status::kRunning);
  };
  const int most = kBegunSequencesPerSlot * slots_;
  if (std::ssize(holders) < most || std::ranges::count_if(holders, is_own) < most) {
    return &FairShare::first_of(tenant);
  }
  return first_by(is_served_before, holders,
                  [&](const Sequence& holder) { return is_own(&holder) && is_queued(holder); });
}

// Returns whether the sequence has left the queue, to run or to wait for something else.
bool SlotAssigner::try_start(Sequence& sequence) {
  const int wait = std::max(kRetrySteps, pages_for(sequence.goal()) / kRetriedPagesPerStep);
  const auto epoch = [&] { return lists_.changes() + step_ / wait; };
  if (sequence.placement.refused_epoch == epoch()) return false;
  const bool has_pages = !sequence.lease.empty();
  if (!has_pages && is_backlogged()) return false;
  Match match = look_up(sequence);
  if (!has_pages && (await_shared_prefix(sequence, match) || await_lane(sequence, match)))
    return true;
  const auto get_pages = [&] {
    if (has_pages) return cache_.grow(sequence.lease, sequence.goal());
    if (disk_ != nullptr) match = disk_->improve(sequence, match);
    sequence.disk.was_crowded_out = match.is_on_disk && has_most_loads(tenant_of(sequence));
    return !sequence.disk.was_crowded_out && acquire_pages(sequence, match);
  };
  while (!get_pages()) {
    if (sequence.disk.was_crowded_out || !pauses_.free_pages_to_start(sequence, step_)) {
      sequence.placement.refused_epoch = epoch();
      return false;
    }
    match =
        look_up(sequence);  // swapping the victim out may have evicted part of the match from RAM
  }
  if (match.is_on_disk) {
    disk_->load(sequence, now_);
  } else {
    start(sequence);
  }
  return true;
}

Match SlotAssigner::look_up(const Sequence& sequence) const {
  if (!sequence.lease.empty()) return {};
  return cache_.find(sequence.scope(), sequence.reusable_tokens(), sequence.lease);
}

// A sequence that is loading has no slot, so without this bound a whole queue would take pages.
bool SlotAssigner::has_most_loads(const OwnerNode& tenant) const {
  return std::ranges::count_if(lists_.awaiting_input(), [&](const Sequence* other) {
           return other->lease.loading_to > 0 && &tenant_of(*other) == &tenant;
         }) >= slots_;
}

bool SlotAssigner::is_crowded_out(const Sequence& sequence) const {
  return sequence.disk.was_crowded_out && has_most_loads(tenant_of(sequence));
}

// For the same reason, only so many of a tenant's sequences may hold pages while they lack a lane.
bool SlotAssigner::await_lane(Sequence& sequence, const Match& match) {
  if (spans_from(sequence.media(), match.resumable).empty() || sequence.picture.has_lane ||
      lists_.holders_awaiting_lane(tenant_of(sequence)) < slots_) {
    return false;
  }
  lists_.move(sequence, Placement::Status::kAwaitingLane);
  return true;
}

// If a sequence is about to compute or load pages that this one needs, this one waits for them.
bool SlotAssigner::await_shared_prefix(Sequence& sequence, const Match& match) {
  for (const std::span<Sequence* const> sources : {lists_.running(), lists_.awaiting_input()}) {
    for (Sequence* source : sources) {
      if (source->is_decoding() || source->scope() != sequence.scope()) continue;
      const Position shared = sequence.prefix_shared_with(*source);
      if (!is_worth_awaiting(*source, shared, match.resumable)) continue;
      source->keep_snapshot_at(shared);
      lists_.await_prefix(sequence, *source, shared);
      return true;
    }
  }
  return false;
}

// A sequence gets pages for all its known tokens at once, and none for those it may generate. It
// must leave each running sequence a page to grow into, or it would soon be paused again.
bool SlotAssigner::acquire_pages(Sequence& sequence, const Match& match) {
  const int others = static_cast<int>(lists_.running().size());
  const int growth = std::max((others + 1) * (1 + window_pages_), pauses_.pages_to_come(sequence));
  const int spare = others == 0 ? 0 : growth + state_pages_;
  const int64_t loaded_before = cache_.host_stats().pages_loaded;
  if (!cache_.acquire(sequence.lease, match, sequence.goal(), spare)) return false;
  // This prompt and a cached one diverge here, so a third may too, and could use a snapshot.
  if (match.paged > match.resumable) sequence.keep_snapshot_at(match.paged);
  const int64_t loaded_pages = cache_.host_stats().pages_loaded - loaded_before;
  const auto load_cost = static_cast<int>(loaded_pages * kPageTokens / kLoadedPerRecomputedToken);
  if (!sequence.was_admitted() && load_cost > 0) FairShare::add_served(sequence, load_cost);
  pauses_.release_recompute(sequence,
                            std::max(0, sequence.placement.furthest - match.resumable) + load_cost);
  sequence.placement.paged_at_lookup = match.paged;
  if (disk_ != nullptr && !match.is_on_disk) disk_->save_all(sequence);
  return true;
}

void SlotAssigner::start(Sequence& sequence) {
  if (!sequence.was_admitted()) count_lookup(sequence);
  sequence.on_admitted(now_);
  sequence.placement.refused_epoch = -1;  // epochs depend on its length, which is about to change
  sequence.placement.started_at_step = step_;
  sequence.placement.charged_at_start = sequence.placement.charged;
  lists_.move(sequence, Placement::Status::kRunning);
}

void SlotAssigner::count_lookup(const Sequence& sequence) {
  const Position hit = sequence.computed();
  TenantStats& counters = tenant_of(sequence).counters;
  counters.cache_query_tokens += sequence.prompt_length();
  counters.cache_hit_tokens += hit;
  disk_hit_tokens_ += std::max(0, hit - sequence.disk.hit_without_disk.value_or(hit));
  cached_spans_ += std::ssize(sequence.media()) - std::ssize(spans_from(sequence.media(), hit));

  const std::span<const Token> sought = sequence.reusable_tokens();
  const Position whole_pages = page_start(sequence.prompt_length() - 1);
  const Position paged = std::max(hit, sequence.placement.paged_at_lookup);
  const Position evicted = cache_.evicted_tokens(sequence.scope(), sought, sequence.lease, paged);
  misses_.no_snapshot += paged - hit;
  misses_.evicted += evicted;
  misses_.unseen += std::ssize(sought) - paged - evicted;
  misses_.bypassed += whole_pages - std::ssize(sought);
  misses_.last_page += sequence.prompt_length() - whole_pages;
}

}  // namespace ternd
