#include "engine/scheduler/scheduler.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "kernels/check.h"

namespace ternd {

Scheduler::Scheduler(const RunnerLimits& limits, int slots)
    : pages_(limits.pages),
      cache_(limits),
      roster_(cache_),
      admission_(limits, slots, cache_, roster_),
      sizer_(limits) {
  samples_.reserve(limits.step_tokens);
}

void Scheduler::add(Sequence& sequence) {
  TERND_CHECK(sequence.placement.stage == Stage::kGone && !sequence.output.finish);
  roster_.add(sequence);
}

void Scheduler::remove(Sequence& sequence) {
  TERND_CHECK(sequence.placement.stage != Stage::kGone);
  admission_.forget(sequence);
  roster_.remove(sequence);
}

void Scheduler::block(Sequence& sequence) {
  TERND_CHECK(sequence.placement.stage == Stage::kRunning);
  roster_.move(sequence, Stage::kBlocked);
}

void Scheduler::unblock(Sequence& sequence) {
  TERND_CHECK(sequence.placement.stage == Stage::kBlocked);
  roster_.move(sequence, Stage::kQueued);
}

const StepPlan& Scheduler::plan(double now) {
  planned_at_ = now;
  admission_.settle(now);
  sizer_.size(running());

  plan_.copies.clear();
  plan_.segments.clear();
  samples_.clear();
  stepping_.clear();
  for (Sequence* sequence : running()) {
    if (sequence->placement.step_tokens > 0) add_segment(*sequence);
  }
  if (!plan_.segments.empty()) cache_.take_copies(plan_.copies);
  return plan_;
}

std::span<Sequence* const> Scheduler::commit(std::span<const SampledToken> results,
                                             double seconds) {
  TERND_CHECK(results.size() == samples_.size());
  sizer_.observe(seconds);
  count_step();
  for (size_t i = 0; i < stepping_.size(); ++i) {
    Sequence& sequence = *stepping_[i];
    Placement& placement = sequence.placement;
    const Position end = sequence.computed() + placement.step_tokens;
    charge(sequence, std::exchange(placement.step_tokens, 0));
    placement.furthest = std::max(placement.furthest, end);
    cache_.advance(sequence.lease, sequence.scope(), sequence.tokens().first(end),
                   sequence.keeps_snapshot_at(end));

    const size_t samples = plan_.segments[i].samples.size();
    const int generated_before = sequence.generated();
    sequence.on_step(results.first(samples), planned_at_ + seconds);
    results = results.subspan(samples);
    counters_.generated_tokens += sequence.generated() - generated_before;

    if (end >= placement.followers_wait_for) roster_.wake_followers(sequence);
    if (sequence.output.finish) remove(sequence);
  }
  roster_.end_step();
  return stepping_;
}

EngineStats Scheduler::stats() const {
  EngineStats stats;
  report(stats);
  return stats;
}

void Scheduler::report(EngineStats& stats) const {
  std::vector<TenantStats> tenants = std::move(stats.tenants);
  tenants.resize(shares().members.size());
  stats = counters_;
  auto entry = tenants.begin();
  for (const auto& [name, share] : shares().members) {
    TenantStats& tenant = *entry++ = share->counters;
    tenant.name = name;
    tenant.running = share->running;
    tenant.waiting = share->sequences - share->running;
    tenant.pages = cache_.pages_of(name);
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
  stats.cache_misses = admission_.misses();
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

void Scheduler::count_step() {
  size_t rows = 0;
  for (const Segment& segment : plan_.segments) rows += segment.tokens.size();
  const size_t size_class = std::bit_width(rows - 1);
  ++counters_.steps_by_size[std::min(size_class, counters_.steps_by_size.size() - 1)];
  ++counters_.steps;
  counters_.segments += std::ssize(plan_.segments);
  counters_.computed_tokens += static_cast<int64_t>(rows);
}

void Scheduler::charge(Sequence& sequence, int rows) {
  const int repeated = std::clamp(sequence.placement.furthest - sequence.computed(), 0, rows);
  counters_.recomputed_tokens += repeated;
  FairShare::charge(sequence, rows - repeated);
  admission_.earn_allowance(rows - repeated);
}

bool Scheduler::audit() const {
  return std::ssize(running()) <= admission_.slots() && roster_.audit();
}

}  // namespace ternd
