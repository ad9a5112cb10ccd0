#include "engine/speculation/draft_passes.h"

#include <algorithm>

namespace ternd {
namespace {

// A drafter reads only the end of a long text: this many tokens, or up to half as many again. The
// possible starts are evenly spaced, so that the next turn of a chat finds this turn's pages.
constexpr int kWindowTokens = 1024;

constexpr int kPassGrowth = 4;  // how far beyond the largest pass so far its cost is trusted

// The known tokens, as the drafter numbers them.
std::span<const Token> window_of(const Sequence& sequence) {
  return sequence.tokens().subspan(sequence.speculation.origin);
}

Position window_length(const Sequence& sequence) {
  return static_cast<Position>(window_of(sequence).size());
}

}  // namespace

DraftPasses::DraftPasses(const DrafterLimits& limits, int vocabulary, Cache& target_cache,
                         bool is_rival)
    : limits_(limits),
      vocabulary_(limits.pool ? limits.pool->vocabulary : vocabulary),
      target_cache_(target_cache),
      plan_{.is_for_rival = is_rival} {
  if (limits.pool) {
    own_cache_.emplace(*limits.pool);
    limits_.lanes = std::min(limits.lanes, limits.pool->step_tokens);
  }
  samples_.reserve(limits.lanes);
}

std::optional<int> DraftPasses::lag(Sequence& sequence) {
  if (!own_cache_) return 1;
  DraftState& state = sequence.speculation;
  const auto fits = [&] {
    return window_length(sequence) + sequence.room_for_drafts() <= limits_.pool->context;
  };
  const Position origin = origin_for(sequence.goal());
  if (!fits() || state.origin + state.lease.computed < origin) release(sequence);
  if (state.lease.empty()) state.origin = origin;
  if (!fits() || state.origin < state.readable_from) return std::nullopt;
  return window_length(sequence) -
         (state.lease.empty() ? find(sequence).resumable : state.lease.computed);
}

void DraftPasses::add_work(StepWork& work, const Sequence& sequence, int rows) const {
  const Position end = window_length(sequence);
  for (Position row = end - rows; row < end; ++row) {
    work.add_row(row, row == end - rows, row + 1 == end);
  }
}

void DraftPasses::begin(double seconds, int min_rows) {
  allowed_seconds_ = seconds;
  min_rows_ = min_rows;
  work_ = {};
  plan_.segments.clear();
  samples_.clear();
  sequences_.clear();
}

DraftPasses::Progress DraftPasses::add_known(Sequence& sequence, int lane, int room) {
  const Position length = window_length(sequence);
  // A block in the target's pages writes where its guesses will go, and on to the end of that page.
  const int block =
      own_cache_ || limits_.block_tokens == 1 ? 0 : std::min(room, limits_.block_tokens);
  if (!make_room(sequence, length + block)) return {};
  const Position first = lease_of(sequence).computed;
  if (!can_read(sequence, first, length)) return {};
  const int rows = fit_rows(first, length);
  if (rows == 0) return {};
  const Position written = block > 0 ? round_up(length + block, kPageTokens) : first + rows;
  add_segment(sequence, first, first + rows, written, lane);
  return {rows, first + rows == length};
}

bool DraftPasses::add_draft(Sequence& sequence, int lane) {
  const Position row = window_length(sequence) + sequence.drafts() - 1;
  const bool leaves_tail = own_cache_ && limits_.pool->tail_pages > 0 &&
                           page_start(row) != page_start(window_length(sequence));
  if (leaves_tail || !cache().grow(lease_of(sequence), row + 1)) return false;
  work_.add_row(row, true, true);
  add_segment(sequence, row, row + 1, row + 1, lane);
  return true;
}

const DraftPlan* DraftPasses::plan() {
  if (plan_.segments.empty()) return nullptr;
  cache().copies().take_all(plan_.copies);
  return &plan_;
}

void DraftPasses::commit(double seconds) {
  cost_.observe(work_, std::max(seconds, kShortestStepSeconds));
  cost_.fit();
  largest_rows_ = std::max(largest_rows_, work_.rows);
  for (size_t i = 0; i < sequences_.size(); ++i) {
    const DraftSegment& segment = plan_.segments[i];
    if (!own_cache_ || segment.depth > 0) continue;
    advance(*sequences_[i], segment.rows.first + static_cast<Position>(segment.rows.tokens.size()));
  }
}

// Deeper passes do not advance checkpointed state, so a drafter with such state must read again.
void DraftPasses::confirm(Sequence& sequence, int guesses) {
  const Lease& lease = sequence.speculation.lease;
  if (guesses == 0 || lease.empty() || limits_.pool->state_pages > 0) return;
  advance(sequence, lease.computed + guesses);
}

void DraftPasses::release(Sequence& sequence) {
  if (own_cache_) own_cache_->release(sequence.speculation.lease);
}

bool DraftPasses::audit(std::span<Sequence* const> running) const {
  std::vector<const Lease*> leases;
  for (const Sequence* sequence : running) {
    if (!sequence->speculation.lease.empty()) leases.push_back(&sequence->speculation.lease);
  }
  return !own_cache_ || own_cache_->audit(leases);
}

Lease& DraftPasses::lease_of(Sequence& sequence) const {
  return own_cache_ ? sequence.speculation.lease : sequence.lease;
}

Position DraftPasses::origin_for(Position length) const {
  const int window = std::min(kWindowTokens, limits_.pool->context / 2);
  const int spacing = std::max(kPageTokens, page_start(window / 2));
  return std::max(0, length - window) / spacing * spacing;
}

Match DraftPasses::find(const Sequence& sequence) const {
  const Position reusable = page_start(window_length(sequence) - 1);
  return own_cache_->find(sequence.scope(), window_of(sequence).first(reusable));
}

bool DraftPasses::make_room(Sequence& sequence, Position length) {
  Lease& lease = lease_of(sequence);
  if (lease.empty()) {
    own_cache_->assign_account(lease, sequence.owner());
    return own_cache_->acquire(lease, find(sequence), length, 0);
  }
  if (cache().grow(lease, length)) return true;
  release(sequence);
  return false;
}

bool DraftPasses::can_read(Sequence& sequence, Position first, Position end) const {
  if (!own_cache_) return true;
  for (Position row = end - 1; row >= first; --row) {
    if (window_of(sequence)[row] < limits_.pool->vocabulary) continue;
    sequence.speculation.readable_from = sequence.speculation.origin + row + 1;
    return false;
  }
  return true;
}

// Checkpointed state is saved where a pass ends on a page boundary, so a long catch-up stops at
// the last one.
int DraftPasses::fit_rows(Position first, Position end) {
  const int step_tokens = own_cache_ ? limits_.pool->step_tokens : limits_.lanes;
  const int most = std::min(step_tokens, std::max(min_rows_, kPassGrowth * largest_rows_));
  const Position boundary = page_start(end - 1);
  const bool saves = own_cache_ && limits_.pool->state_pages > 0 && boundary - first > kPageTokens;
  Position row = first;
  for (; row < (saves ? boundary : end) && work_.rows < most; ++row) {
    StepWork larger = work_;
    larger.add_row(row, row == first, row + 1 == end);
    if (larger.rows > min_rows_ && seconds(larger) > allowed_seconds_) break;
    work_ = larger;
  }
  return row - first;
}

// The pass reads the tokens up to `end`, and may write the positions up to `written`.
void DraftPasses::add_segment(Sequence& sequence, Position first, Position end, Position written,
                              int lane) {
  const Position origin = sequence.speculation.origin;
  const size_t earlier_samples = samples_.size();
  if (end >= window_length(sequence)) {
    SampleRequest& sample = samples_.emplace_back(sequence.sample_request(origin + end - 1));
    sample.top_logprobs = 0;
    sample.reports_after_sampling = false;  // a guess's confidence is the drafter's own
    while (!sample.adjustments.empty() && sample.adjustments.back().token >= vocabulary_) {
      sample.adjustments = sample.adjustments.first(sample.adjustments.size() - 1);
    }
  }
  const Lease& lease = lease_of(sequence);
  const Segment rows{.first = first,
                     .tokens = sequence.tokens_and_drafts().subspan(origin + first, end - first),
                     .pages = cache().page_table(lease, written),
                     .state = lease.state,
                     .samples = std::span(samples_).subspan(earlier_samples),
                     .tail = lease.tail,
                     .window = lease.window,
                     .first_window_page = lease.first_window_page,
                     .media = lease.media};
  plan_.segments.push_back(
      {.rows = rows,
       .depth = sequence.drafts(),
       .lane = lane,
       .scored = sequence.speculation.likely_tokens.choose(sequence.tokens(), vocabulary_),
       .block_rows = written - first});
  sequences_.push_back(&sequence);
}

void DraftPasses::advance(Sequence& sequence, Position end) {
  DraftState& state = sequence.speculation;
  own_cache_->advance(state.lease, sequence.scope(), window_of(sequence).first(end),
                      sequence.keeps_snapshot_at(state.origin + end));
}

}  // namespace ternd
