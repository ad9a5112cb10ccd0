#include "engine/scheduler/step_sizer.h"

#include <algorithm>

#include "engine/scheduler/pause_policy.h"

namespace ternd {
namespace {

// The kernels are fastest on whole tiles of rows.
constexpr int kSmallTile = 4;
constexpr int kLargeTile = 64;

// The most prompt tokens that a pause costs a model with checkpointed state, unless steps are
// larger still.
constexpr int kSnapshotInterval = 512;

Position next_row(const Sequence& sequence) {
  return sequence.computed() + sequence.placement.step_tokens;
}

StepWork with_next_row(StepWork work, const Sequence& sequence) {
  const Position row = next_row(sequence);
  work.add_row(row, row == sequence.computed(), row >= sequence.first_sampled_row());
  return work;
}

}  // namespace

StepSizer::StepSizer(const RunnerLimits& limits)
    : has_state_(limits.state_pages > 0),
      snapshot_interval_(round_up(limits.step_tokens, kSnapshotInterval)),
      budget_(limits.step_tokens) {
  prompt_rows_.reserve(limits.step_tokens);
}

double StepSizer::copy_seconds(std::span<Sequence* const> running) {
  StepWork decoding;
  for (const Sequence* sequence : running) {
    if (sequence->is_decoding()) decoding = with_next_row(decoding, *sequence);
  }
  const bool has_prompts = decoding.rows < std::ssize(running);
  return budget_.copy_seconds(decoding, has_prompts && policy::needs_low_latency(running));
}

void StepSizer::size(std::span<Sequence* const> running, double copy_seconds) {
  work_ = {};
  prompts_.clear();
  prompt_rows_.clear();
  for (Sequence* sequence : running) {
    if (sequence->is_decoding()) {
      work_ = with_next_row(work_, *sequence);
      sequence->placement.step_tokens = 1;
    } else {
      prompts_.push_back(sequence);
    }
  }
  decoding_ = work_.rows;
  if (prompts_.empty()) return;
  policy::start_dealing(prompts_);
  const StepAllowance allowance =
      budget_.allow(work_, policy::needs_low_latency(running), copy_seconds);
  if (!deal(allowance)) round_to_tiles(allowance);
  for (const Row& row : prompt_rows_) ++row.sequence->placement.prefill_served;
}

void StepSizer::add_drafts(Sequence& sequence) {
  for (int draft = 0; draft < sequence.drafts(); ++draft) {
    work_ = with_next_row(work_, sequence);
    ++sequence.placement.step_tokens;
  }
}

void StepSizer::observe(double seconds) { budget_.observe(work_, work_.rows - decoding_, seconds); }

// Returns whether the prompts got all that they could take.
bool StepSizer::deal(const StepAllowance& allowance) {
  while (!prompts_.empty()) {
    Sequence& sequence = policy::choose_prefill(prompts_);
    const Position end = chunk_end(sequence);
    for (int turn = 0; turn < policy::kTurnTokens && next_row(sequence) < end; ++turn) {
      const StepWork larger = with_next_row(work_, sequence);
      if (!budget_.fits(larger, allowance)) return false;
      prompt_rows_.push_back({&sequence, work_});
      work_ = larger;
      policy::deal_row(sequence);
    }
    if (next_row(sequence) == end) policy::stop_dealing(sequence, prompts_);
  }
  return true;
}

void StepSizer::round_to_tiles(StepAllowance allowance) {
  // Three rows take nearly as long as four, and the budget's margin covers the difference.
  if (work_.rows == kSmallTile - 1 && work_.rows > allowance.min_rows) {
    allowance.min_rows = kSmallTile;
    deal(allowance);
    return;
  }
  for (const int tile : {kLargeTile, kSmallTile}) {
    if (work_.rows % tile >= std::ssize(prompt_rows_)) continue;
    while (work_.rows % tile != 0) {
      --prompt_rows_.back().sequence->placement.step_tokens;
      work_ = prompt_rows_.back().work_before;
      prompt_rows_.pop_back();
    }
    return;
  }
}

// Checkpointed state can be saved only between steps, so a chunk stops where a snapshot is due.
Position StepSizer::chunk_end(const Sequence& sequence) const {
  if (!has_state_) return sequence.goal();
  const Position last_boundary = page_start(sequence.goal() - 1);
  return std::min({sequence.next_kept_snapshot(),
                   round_up(sequence.computed() + 1, snapshot_interval_),
                   last_boundary > sequence.computed() ? last_boundary : sequence.goal()});
}

}  // namespace ternd
