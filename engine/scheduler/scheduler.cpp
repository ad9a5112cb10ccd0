#include "engine/scheduler/scheduler.h"

#include <algorithm>
#include <utility>

#include "engine/interface/scheduling_constants.h"
#include "kernels/check.h"

namespace ternd {

Scheduler::Scheduler(const RunnerLimits& limits, int slots, const SpeculationOptions& speculation,
                     const Drafter* drafter)
    : pages_(limits.pages),
      cache_(limits),
      speculator_(limits, speculation, drafter, cache_),
      lists_(cache_, speculator_),
      pauses_(limits, cache_, lists_),
      slot_assigner_(limits, slots, cache_, lists_, pauses_),
      sizer_(limits),
      transfers_(limits, cache_, sizer_) {
  samples_.reserve(limits.step_tokens);
  plan_.copies.reserve(limits.pages);
}

void Scheduler::add(Sequence& sequence) {
  TERND_CHECK(sequence.placement.status == Status::kGone && !sequence.output.finish);
  lists_.add(sequence);
}

void Scheduler::remove(Sequence& sequence) {
  TERND_CHECK(sequence.placement.status != Status::kGone);
  pauses_.release_recompute(sequence, 0);
  lists_.remove(sequence);
}

void Scheduler::block(Sequence& sequence) {
  TERND_CHECK(sequence.placement.status == Status::kRunning);
  lists_.move(sequence, Status::kBlocked);
}

void Scheduler::unblock(Sequence& sequence) {
  TERND_CHECK(sequence.placement.status == Status::kBlocked);
  lists_.move(sequence, Status::kQueued);
}

bool Scheduler::prepare(double now, double turn_seconds) {
  slot_assigner_.assign(now);
  const bool has_step = !running().empty() || cache_.waiting_transfers() > 0;
  sizer_.limit_turn(turn_seconds);
  const std::span<Sequence* const> ready = transfers_.issue_for_step(running());
  sizer_.size(ready, transfers_.seconds());
  const bool may_draft = transfers_.is_slight() && turn_seconds > 0;
  speculator_.begin(may_draft ? ready : ready.first(0), now, turn_seconds);
  return has_step;
}

bool Scheduler::has_work() const {
  return !running().empty() || owners().is_waiting() || cache_.waiting_transfers() > 0;
}

StepNeeds Scheduler::needs() {
  const auto streams = std::ranges::count_if(running(), &Sequence::is_decoding);
  return {.has_streams = streams > 0,
          .has_prompts = streams == 0 || streams < std::ssize(running()) || owners().is_waiting(),
          .plain_seconds = sizer_.plain_seconds(running())};
}

const StepPlan& Scheduler::plan() {
  speculator_.propose();
  plan_.segments.clear();
  samples_.clear();
  stepping_.clear();
  for (Sequence* sequence : running()) {
    sizer_.add_drafts(*sequence);
    if (sequence->placement.step_tokens > 0) add_segment(*sequence);
  }
  transfers_.take_copies(plan_.copies);
  return plan_;
}

std::span<const int> Scheduler::verify(std::span<const SampledToken> results) {
  TERND_CHECK(results.size() == samples_.size());
  kept_rows_.clear();
  int drafted = 0;
  for (size_t i = 0; i < stepping_.size(); ++i) {
    Sequence& sequence = *stepping_[i];
    const Segment& segment = plan_.segments[i];
    sequence.verify_drafts(results.first(segment.samples.size()));
    results = results.subspan(segment.samples.size());
    kept_rows_.push_back(sequence.placement.step_tokens - segment.drafts + sequence.drafts());
    drafted += segment.drafts;
    counters_.accepted_tokens += sequence.drafts();
  }
  counters_.drafted_tokens += drafted;
  return std::span(kept_rows_).first(drafted > 0 ? kept_rows_.size() : 0);
}

std::span<Sequence* const> Scheduler::commit(std::span<const SampledToken> results, double began_at,
                                             double now) {
  if (!stepping_.empty()) {
    if (transfers_.seconds() <= kSlightCopySeconds) sizer_.observe(now - began_at);
    int64_t rows = 0;
    for (const Segment& segment : plan_.segments) rows += std::ssize(segment.tokens);
    count_step(counters_, rows, std::ssize(plan_.segments));
    counters_.computed_tokens += rows;
  }
  for (size_t i = 0; i < stepping_.size(); ++i) {
    Sequence& sequence = *stepping_[i];
    const Segment& segment = plan_.segments[i];
    const int rejected = segment.drafts - sequence.drafts();
    charge(sequence, std::exchange(sequence.placement.step_tokens, 0));
    advance(sequence, kept_rows_[i], results.first(segment.samples.size() - rejected), now);
    results = results.subspan(segment.samples.size());
  }
  speculator_.observe(now - began_at);
  for (Sequence* sequence : stepping_) {
    if (sequence->output.finish) remove(*sequence);
  }
  lists_.end_step();
  return stepping_;
}

EngineStats Scheduler::stats() const {
  EngineStats stats;
  report(stats);
  return stats;
}

void Scheduler::report(EngineStats& stats) const {
  lists_.fair_share().report(counters_, stats);
  auto tenant = stats.tenants.begin();
  for (const auto& [name, node] : owners().children) {
    tenant->pages = cache_.accounts().pages_of(node->account, node->full_weight);
    tenant->host_pages = cache_.host_accounts().pages_of(node->account, node->full_weight);
    ++tenant;
  }
  stats.pages = pages_;
  stats.pages_in_use = cache_.pages_in_use();
  stats.pages_cached = cache_.pages_cached();
  stats.host_tier = cache_.host_stats();
  stats.cache_misses = slot_assigner_.misses();
}

void Scheduler::add_segment(Sequence& sequence) {
  const Position first = sequence.computed();
  const Position end = first + sequence.placement.step_tokens;
  const size_t earlier_samples = samples_.size();
  for (Position row = std::max(first, sequence.first_sampled_row()); row < end; ++row) {
    samples_.push_back(sequence.sample_request(row));
  }
  plan_.segments.push_back(
      {.first = first,
       .tokens = sequence.tokens_and_drafts().subspan(first, end - first),
       .pages = cache_.page_table(sequence.lease, end),
       .state = sequence.lease.state,
       .samples = std::span(samples_).subspan(earlier_samples),
       .tail = sequence.lease.tail,
       .drafts = sequence.drafts(),
       .vector = end == sequence.goal() ? sequence.input.vector : std::span<float>()});
  stepping_.push_back(&sequence);
}

void Scheduler::advance(Sequence& sequence, int rows, std::span<const SampledToken> results,
                        double now) {
  Placement& placement = sequence.placement;
  const Position end = sequence.computed() + rows;
  placement.furthest = std::max(placement.furthest, end);
  cache_.advance(sequence.lease, sequence.scope(), sequence.tokens_and_drafts().first(end),
                 sequence.keeps_snapshot_at(end));

  const int generated_before = sequence.generated();
  sequence.on_step(results, now);
  counters_.generated_tokens += sequence.generated() - generated_before;
  if (end >= placement.awaited_prefix) lists_.wake_prefix_waiters(sequence);
}

void Scheduler::charge(Sequence& sequence, int rows) {
  const int repeated = std::clamp(sequence.placement.furthest - sequence.computed(), 0, rows);
  counters_.recomputed_tokens += repeated;
  FairShare::charge(sequence, rows - repeated);
  pauses_.note_served(rows - repeated);
}

bool Scheduler::audit() const {
  return std::ssize(running()) <= slot_assigner_.slots() && lists_.audit() &&
         speculator_.audit(running());
}

}  // namespace ternd
