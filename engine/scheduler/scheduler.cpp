#include "engine/scheduler/scheduler.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "engine/interface/scheduling_constants.h"
#include "kernels/check.h"

namespace ternd {
namespace {

constexpr double kMostChargedPages = 1000;  // for one step, whatever the cost model says

// Several cards leave a step that has no results to the last of them. Beside a stream, the same
// rows would have to be waited for, so that is the time from which step sizes are learnt.
double seconds_to_the_end(const StepPlan& plan, const RunnerLimits& limits, double seconds) {
  const int stages = limits.pipelined_stages;
  const auto has_results = [](const Segment& segment) {
    return !segment.samples.empty() || !segment.vector.empty();
  };
  if (stages == 1 || std::ranges::any_of(plan.segments, has_results)) return seconds;
  return seconds * stages / (stages - 1);
}

}  // namespace

Scheduler::Scheduler(const RunnerLimits& limits, int slots, const SpeculationOptions& speculation,
                     const Drafter* drafter, const SchedulerInputs& inputs)
    : cache_(limits),
      speculator_(limits, speculation, drafter, cache_),
      lists_(cache_, speculator_),
      pauses_(limits, cache_, lists_),
      sizer_(limits),
      transfers_(limits, cache_, sizer_),
      disk_(inputs.store == nullptr
                ? nullptr
                : std::make_unique<DiskPolicy>(*inputs.store, cache_, lists_, sizer_, transfers_)),
      slot_assigner_(limits, slots, cache_, lists_, pauses_, disk_.get()),
      lanes_(limits, slot_assigner_.slots(), inputs.pictures, inputs.wake, lists_),
      pieces_(cache_) {
  if (disk_) inputs.store->set_on_result(inputs.wake);
  samples_.reserve(limits.step_tokens);
  plan_.copies.reserve(limits.pages);
}

void Scheduler::add(Sequence& sequence) {
  TERND_CHECK(sequence.placement.status == Status::kGone && !sequence.output.finish);
  const RunnerLimits& limits = cache_.limits();
  if (snapshot_pages(limits) > 0 && (disk_ || limits.host_pages > 0)) {
    for (Position at = kLowerSnapshotTokens; at < sequence.prompt_length();
         at += kLowerSnapshotTokens) {
      sequence.keep_snapshot_below_at(at);
    }
  }
  lists_.add(sequence);
}

void Scheduler::remove(Sequence& sequence) {
  TERND_CHECK(sequence.placement.status != Status::kGone);
  pauses_.release_recompute(sequence, 0);
  speculator_.remember(sequence);
  lists_.remove(sequence);
  lanes_.release(sequence);
}

void Scheduler::block(Sequence& sequence) {
  TERND_CHECK(sequence.placement.status == Status::kRunning);
  lists_.move(sequence, Status::kBlocked);
}

void Scheduler::unblock(Sequence& sequence) {
  TERND_CHECK(sequence.placement.status == Status::kBlocked);
  lists_.move(sequence, Status::kQueued);
}

void Scheduler::poll(double now) {
  if (disk_) disk_->poll(now);
  lanes_.poll();
}

bool Scheduler::prepare(double now, double turn_seconds) {
  slot_assigner_.assign(now);
  while (lanes_.serve()) slot_assigner_.reassign();
  const bool has_step = !running().empty() || cache_.waiting_transfers() > 0;
  sizer_.limit_turn(turn_seconds);
  const std::span<Sequence* const> ready = transfers_.issue_for_step(running());
  sizer_.size(ready, transfers_.seconds());
  pieces_.begin(sizer_.picture_owner(), sizer_.picture_step_seconds());
  const bool may_draft = transfers_.is_slight() && turn_seconds > 0;
  speculator_.begin(may_draft ? ready : ready.first(0), now, turn_seconds);
  return has_step;
}

bool Scheduler::has_work() const {
  return !running().empty() || (owners().is_waiting() && !slot_assigner_.is_stalled()) ||
         cache_.waiting_transfers() > 0 || lanes_.has_offer();
}

const StepPlan* Scheduler::plan_copies() {
  if (!transfers_.has_slot_copies()) return nullptr;
  plan_.segments.clear();
  cache_.copies().take_issued(plan_.copies);
  return &plan_;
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
  if (disk_) disk_->on_step();
  if (!stepping_.empty()) {
    if (transfers_.seconds() <= kSlightCopySeconds || transfers_.were_timed_apart()) {
      sizer_.observe(seconds_to_the_end(plan_, cache_.limits(), now - began_at));
    }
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
  commit_pieces(now);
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
  stats.pages = cache_.limits().pages;
  stats.pages_in_use = cache_.pages_in_use();
  stats.pages_cached = cache_.pages_cached();
  stats.host_tier = cache_.host_stats();
  stats.pictures.cached = lanes_.cached_spans();
  slot_assigner_.report(stats);
}

void Scheduler::add_segment(Sequence& sequence) {
  const Position first = sequence.computed();
  const Position end = first + sequence.placement.step_tokens;
  const size_t earlier_samples = samples_.size();
  for (Position row = std::max(first, sequence.first_sampled_row()); row < end; ++row) {
    samples_.push_back(sequence.sample_request(row));
  }
  Segment& segment = plan_.segments.emplace_back(sequence.segment(cache_, end));
  segment.samples = std::span(samples_).subspan(earlier_samples);
  segment.drafts = sequence.drafts();
  if (end == sequence.goal()) segment.vector = sequence.input.vector;
  if (const MediaSpan* span = sequence.next_span(); span != nullptr && span->first < end) {
    segment.media_rows = sequence.picture.rows->rows(std::max(first, span->first) - span->first,
                                                     std::min(end, span->end()) - span->first);
  }
  stepping_.push_back(&sequence);
}

// Encoding is charged as the prompt rows that would have taken as long.
void Scheduler::commit_pieces(double now) {
  if (pieces_.owner() == nullptr) return;
  Sequence& sequence = *pieces_.owner();
  PictureState& picture = sequence.picture;
  stepping_.push_back(&sequence);
  if (!picture.job) {
    const int layers = cache_.limits().layers;
    const auto rows_for = [&](int done) { return picture.span->rows * done / layers; };
    charge(sequence, rows_for(picture.layers) - rows_for(pieces_.first_layer()));
    if (picture.layers < layers) return;
    counters_.computed_tokens += picture.span->rows;
    picture.layers = 0;
    return advance(sequence, picture.span->rows, {}, now);
  }
  const double page_seconds = sizer_.prompt_seconds(0, kPageTokens);
  const double pages = page_seconds > 0 ? pieces_.seconds() / page_seconds : 1;
  FairShare::add_served(
      sequence, static_cast<int>(std::ceil(std::min(pages, kMostChargedPages) * kPageTokens)));
  counters_.pictures.encoding_seconds += pieces_.seconds();
  if (sequence.output.finish || picture.job->work_left() > 0) return;
  lanes_.keep_rows(sequence);
  ++counters_.pictures.encoded;
  ++sequence.output.stats.encoded_spans;
}

void Scheduler::advance(Sequence& sequence, int rows, std::span<const SampledToken> results,
                        double now) {
  Placement& placement = sequence.placement;
  const Position end = sequence.computed() + rows;
  placement.furthest = std::max(placement.furthest, end);
  // A window can be kept at any boundary that the rows pass.
  while (sequence.computed() < end) {
    const Position stop = sequence.next_snapshot(end);
    cache_.advance(sequence.lease, sequence.scope(), sequence.tokens_and_drafts().first(stop),
                   sequence.keeps_snapshot_at(stop));
    const bool has_snapshot = sequence.snapshots().contains(stop);
    if (disk_) disk_->save_progress(sequence, has_snapshot);
    if (has_snapshot) cache_.keep_snapshot_in_ram(sequence.lease);
  }
  lanes_.note_progress(sequence);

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
  return std::ssize(running()) <= slot_assigner_.slots() && lists_.audit() && lanes_.audit() &&
         speculator_.audit(running());
}

}  // namespace ternd
