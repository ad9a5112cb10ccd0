#include "engine/scheduler/scheduler.h"

#include <algorithm>

#include "kernels/check.h"

namespace ternd {
namespace {

// In whole pages.
Position common_prefix(std::span<const Token> a, std::span<const Token> b) {
  const auto parting = std::mismatch(a.begin(), a.end(), b.begin(), b.end()).first;
  return page_start(static_cast<Position>(parting - a.begin()));
}

}  // namespace

Scheduler::Scheduler(const RunnerLimits& limits, int slots)
    : limits_(limits), slots_(std::min(slots, limits.step_tokens)), cache_(limits), sizer_(limits) {
  TERND_CHECK(slots_ > 0);
  TERND_CHECK(limits.pages >= pages_for_one_request(limits));
  samples_.reserve(limits.step_tokens);
}

void Scheduler::add(Sequence& sequence) {
  TERND_CHECK(sequence.placement.stage == Stage::kGone && !sequence.output.finish);
  ++sequences_;
  move(sequence, Stage::kQueued);
}

void Scheduler::remove(Sequence& sequence) {
  TERND_CHECK(sequence.placement.stage != Stage::kGone);
  --sequences_;
  if (!sequence.lease.empty()) std::erase(parked_, &sequence);
  cache_.release(sequence.lease);
  move(sequence, Stage::kGone);
}

void Scheduler::block(Sequence& sequence) {
  TERND_CHECK(sequence.placement.stage == Stage::kRunning);
  parked_.push_back(&sequence);
  move(sequence, Stage::kBlocked);
}

void Scheduler::unblock(Sequence& sequence) {
  TERND_CHECK(sequence.placement.stage == Stage::kBlocked);
  move(sequence, Stage::kQueued);
}

const StepPlan& Scheduler::plan(double now) {
  planned_at_ = now;
  grow_running();
  admit();
  sizer_.size(running_);

  plan_.copies.clear();
  plan_.segments.clear();
  samples_.clear();
  stepping_.clear();
  for (Sequence* sequence : running_) {
    if (sequence->placement.step_tokens > 0) add_segment(*sequence);
  }
  if (!plan_.segments.empty()) cache_.take_copies(plan_.copies);
  return plan_;
}

std::span<Sequence* const> Scheduler::commit(std::span<const SampledToken> results,
                                             double seconds) {
  TERND_CHECK(results.size() == samples_.size());
  sizer_.observe(seconds);
  ++counters_.steps;
  for (size_t i = 0; i < stepping_.size(); ++i) {
    Sequence& sequence = *stepping_[i];
    Placement& placement = sequence.placement;
    const Position end = sequence.computed() + placement.step_tokens;
    counters_.computed_tokens += placement.step_tokens;
    placement.step_tokens = 0;
    cache_.advance(sequence.lease, sequence.scope(), sequence.tokens().first(end),
                   sequence.keeps_snapshot_at(end));

    const size_t samples = plan_.segments[i].samples.size();
    const int generated_before = sequence.generated();
    sequence.on_step(results.first(samples), planned_at_ + seconds);
    results = results.subspan(samples);
    counters_.generated_tokens += sequence.generated() - generated_before;

    if (end >= placement.followers_wait_for) wake_followers(sequence);
    if (sequence.output.finish) remove(sequence);
  }
  return stepping_;
}

EngineStats Scheduler::stats() const {
  EngineStats stats = counters_;
  stats.running = static_cast<int>(running_.size());
  stats.waiting = sequences_ - stats.running;
  stats.pages = limits_.pages;
  stats.pages_in_use = cache_.pages_in_use();
  stats.pages_cached = cache_.pages_cached();
  return stats;
}

// Victims come from the back, so none that has already grown is paused.
void Scheduler::grow_running() {
  size_t grown = 0;
  while (grown < running_.size()) {
    Sequence& sequence = *running_[grown];
    if (cache_.grow(sequence.lease, sequence.goal())) {
      ++grown;
    } else {
      free_pages_for(sequence);
    }
  }
}

void Scheduler::free_pages_for(Sequence& sequence) {
  if (!parked_.empty()) {
    preempt(policy::choose_victim(parked_));
  } else if (running_.size() > 1) {
    preempt(policy::choose_victim(running_));
  } else {
    // The pool holds any one request, so only the snapshot can be in the way.
    TERND_CHECK(sequence.lease.snapshot != nullptr);
    cache_.release_snapshot(sequence.lease);
  }
}

void Scheduler::preempt(Sequence& sequence) {
  ++counters_.preemptions;
  cache_.release(sequence.lease);
  refused_ = nullptr;
  if (sequence.placement.stage == Stage::kRunning) {
    move(sequence, Stage::kQueued);
  } else {
    std::erase(parked_, &sequence);
  }
}

void Scheduler::admit() {
  while (std::ssize(running_) < slots_ && !queue_.empty() && *queue_.begin() != refused_) {
    Sequence& sequence = **queue_.begin();
    if (sequence.lease.empty()) {
      const Match match = cache_.find(sequence.scope(), sequence.reusable_tokens());
      if (follow_a_leader(sequence, match)) continue;
      if (!take_pages(sequence, match)) {
        refused_ = &sequence;
        return;
      }
    } else if (cache_.grow(sequence.lease, sequence.goal())) {
      std::erase(parked_, &sequence);
    } else {
      preempt(sequence);
      continue;
    }
    policy::join_prefill(sequence, running_);
    move(sequence, Stage::kRunning);
  }
}

// If a running sequence is about to compute pages that this one needs, it waits for them.
bool Scheduler::follow_a_leader(Sequence& sequence, const Match& match) {
  for (Sequence* leader : running_) {
    if (leader->is_decoding() || leader->scope() != sequence.scope()) continue;
    const Position shared =
        common_prefix(sequence.reusable_tokens(), leader->tokens().first(leader->goal()));
    if (shared <= std::max(match.resumable, leader->computed())) continue;

    Placement& lead = leader->placement;
    lead.followers_wait_for =
        lead.followers.empty() ? shared : std::min(lead.followers_wait_for, shared);
    lead.followers.push_back(&sequence);
    leader->keep_snapshot_at(shared);
    move(sequence, Stage::kFollowing);
    sequence.placement.leader = leader;
    return true;
  }
  return false;
}

// It takes the pages for all its known tokens at once, and none for those it may generate. Beside
// others it must leave each a page to grow into, or it would be paused again within a few steps.
bool Scheduler::take_pages(Sequence& sequence, const Match& match) {
  const int others = static_cast<int>(running_.size());
  const int spare = others == 0 ? 0 : others + 1 + limits_.state_pages;
  while (!cache_.acquire(sequence.lease, match, sequence.goal(), spare)) {
    if (parked_.empty()) return false;
    preempt(policy::choose_victim(parked_));
  }
  // Two prompts part here, so a third may as well.
  if (match.paged > match.resumable) sequence.keep_snapshot_at(match.paged);
  if (!sequence.was_admitted()) {
    counters_.cache_query_tokens += sequence.prompt_length();
    counters_.cache_hit_tokens += match.resumable;
  }
  sequence.on_admitted(planned_at_);
  return true;
}

void Scheduler::wake_followers(Sequence& leader) {
  for (Sequence* follower : leader.placement.followers) {
    follower->placement.stage = Stage::kQueued;
    follower->placement.leader = nullptr;
    queue_.insert(follower);
  }
  leader.placement.followers.clear();
}

void Scheduler::move(Sequence& sequence, Stage stage) {
  leave_stage(sequence);
  sequence.placement.stage = stage;
  if (stage == Stage::kQueued) queue_.insert(&sequence);
  if (stage == Stage::kRunning) {
    running_.insert(
        std::upper_bound(running_.begin(), running_.end(), &sequence, policy::AdmissionOrder{}),
        &sequence);
  }
  refused_ = nullptr;
}

void Scheduler::leave_stage(Sequence& sequence) {
  Placement& placement = sequence.placement;
  switch (placement.stage) {
    case Stage::kQueued: queue_.erase(&sequence); break;
    case Stage::kFollowing:
      std::erase(placement.leader->placement.followers, &sequence);
      placement.leader = nullptr;
      break;
    case Stage::kRunning:
      std::erase(running_, &sequence);
      wake_followers(sequence);
      break;
    case Stage::kBlocked:
    case Stage::kGone: break;
  }
}

void Scheduler::add_segment(Sequence& sequence) {
  const Position first = sequence.computed();
  const Position end = first + sequence.placement.step_tokens;
  const size_t earlier_samples = samples_.size();
  for (Position row = std::max(first, sequence.first_sampled_row()); row < end; ++row) {
    samples_.push_back(sequence.sample_request(row));
  }
  plan_.segments.push_back({.first = first,
                            .tokens = sequence.tokens().subspan(first, end - first),
                            .pages = cache_.page_table(sequence.lease, end),
                            .state = sequence.lease.state,
                            .samples = std::span(samples_).subspan(earlier_samples),
                            .tail = sequence.lease.tail});
  stepping_.push_back(&sequence);
}

bool Scheduler::audit() const {
  std::vector<const Lease*> leases;
  for (const Sequence* sequence : running_) {
    if (sequence->placement.stage != Stage::kRunning) return false;
    for (const Sequence* follower : sequence->placement.followers) {
      const Placement& placement = follower->placement;
      if (placement.stage != Stage::kFollowing || placement.leader != sequence) return false;
    }
    leases.push_back(&sequence->lease);
  }
  for (const Sequence* sequence : parked_) {
    const Stage stage = sequence->placement.stage;
    if (stage != Stage::kBlocked && stage != Stage::kQueued) return false;
    leases.push_back(&sequence->lease);
  }
  const auto is_queued = [](const Sequence* s) { return s->placement.stage == Stage::kQueued; };
  return std::ssize(running_) <= slots_ && std::all_of(queue_.begin(), queue_.end(), is_queued) &&
         cache_.audit(leases);
}

}  // namespace ternd
