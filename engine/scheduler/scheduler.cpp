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

bool Scheduler::prepare(double now) {
  slot_assigner_.assign(now);
  const bool has_work = !running().empty() || cache_.waiting_transfers() > 0;
  const std::span<Sequence* const> ready = transfers_.issue_for_step(running());
  sizer_.size(ready, transfers_.seconds());
  speculator_.begin(transfers_.is_slight() ? ready : ready.first(0), now);
  return has_work;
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
    count_step();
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
  std::vector<TenantStats> tenants = std::move(stats.tenants);
  tenants.resize(owners().children.size());
  stats = counters_;
  auto entry = tenants.begin();
  for (const auto& [name, node] : owners().children) {
    TenantStats& tenant = *entry++ = node->counters;
    tenant.running = node->running;
    tenant.waiting = node->sequences - node->running;
    tenant.pages = cache_.accounts().pages_of(node->account, node->weight);
    tenant.host_pages = cache_.host_accounts().pages_of(node->account, node->weight);
    stats.running += tenant.running;
    stats.waiting += tenant.waiting;
    stats.preemptions += tenant.preemptions;
    stats.cache_query_tokens += tenant.cache_query_tokens;
    stats.cache_hit_tokens += tenant.cache_hit_tokens;
  }
  stats.tenants = std::move(tenants);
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
  plan_.segments.push_back({.first = first,
                            .tokens = sequence.tokens_and_drafts().subspan(first, end - first),
                            .pages = cache_.page_table(sequence.lease, end),
                            .state = sequence.lease.state,
                            .samples = std::span(samples_).subspan(earlier_samples),
                            .tail = sequence.lease.tail,
                            .drafts = sequence.drafts()});
  stepping_.push_back(&sequence);
}

void Scheduler::count_step() {
  int64_t rows = 0;
  for (const Segment& segment : plan_.segments) rows += std::ssize(segment.tokens);
  ++counters_
        .steps_by_size[std::min<size_t>(bits_in(rows - 1), counters_.steps_by_size.size() - 1)];
  ++counters_.steps;
  counters_.segments += std::ssize(plan_.segments);
  counters_.computed_tokens += rows;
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
