#include "engine/scheduler/step_sizer.h"

#include <algorithm>
#include <functional>
#include <tuple>

#include "engine/interface/scheduling_constants.h"
#include "engine/sequence/fair_share.h"

namespace ternd {
namespace {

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

StepWork decoding_work(std::span<Sequence* const> running) {
  StepWork work;
  for (const Sequence* sequence : running) {
    if (sequence->is_decoding()) work = with_next_row(work, *sequence);
  }
  return work;
}

// Whether the sequence's owner has nothing queued, and fewer slots for its weight than the other's.
bool is_lighter_owner(const Sequence& sequence, const Sequence& other) {
  const auto [light, heavy] = competing_owners(sequence, other);
  return !light->is_waiting() && light->slots_for_weight() < heavy->slots_for_weight();
}

// A stream gains one token a step however long the step is, so its fair share is short steps. It
// gets them if its owner is lighter than the owner of every prompt.
bool needs_low_latency(std::span<Sequence* const> running) {
  return std::ranges::any_of(running, [&](const Sequence* stream) {
    return stream->is_decoding() && std::ranges::all_of(running, [stream](const Sequence* other) {
             return other->is_decoding() || is_lighter_owner(*stream, *other);
           });
  });
}

int64_t prompt_rows_of(const OwnerNode& user) { return user.prompt_rows + user.planned_rows; }

// The next turn goes to the least served owner, counting the rows that it already has in this step.
// Within a user it goes to the prompt with the fewest rows left, except in the oldest one's turns.
bool gets_rows_before(const Sequence* a, const Sequence* b) {
  const auto rank = [](const OwnerNode& owner, const Sequence& sequence) {
    const bool by_age =
        (prompt_rows_of(*sequence.placement.user) / kTurnTokens + 1) % kTurnsPerOldestTurn == 0;
    return std::tuple(owner.served + owner.planned_rows / owner.weight, owner.running, owner.serial,
                      by_age ? 0 : sequence.goal() - next_row(sequence), sequence.id());
  };
  const auto [of_a, of_b] = competing_owners(*a, *b);
  return rank(*of_a, *a) < rank(*of_b, *b);
}

}  // namespace

StepSizer::StepSizer(const RunnerLimits& limits)
    : has_state_(limits.state_pages > 0),
      snapshot_interval_(round_up(limits.step_tokens, kSnapshotInterval)),
      budget_(limits.step_tokens, limits.prefers_whole_steps) {
  prompt_rows_.reserve(limits.step_tokens);
}

double StepSizer::plain_seconds(std::span<Sequence* const> running) {
  StepWork work = decoding_work(running);
  if (work.rows == 0) work.add_row(0, /*starts_segment=*/true, /*sampled=*/false);
  return budget_.timed_plain_seconds(work);
}

double StepSizer::copy_seconds(std::span<Sequence* const> running) {
  const StepWork decoding = decoding_work(running);
  const bool has_prompts = decoding.rows < std::ssize(running);
  return budget_.copy_seconds(decoding, has_prompts && needs_low_latency(running));
}

void StepSizer::size(std::span<Sequence* const> running, double copy_seconds) {
  work_ = {};
  prompts_.clear();
  prompt_rows_.clear();
  picture_owner_ = nullptr;
  for (Sequence* sequence : running) {
    if (sequence->is_decoding()) {
      work_ = with_next_row(work_, *sequence);
      sequence->placement.step_tokens = 1;
    } else {
      prompts_.push_back(sequence);
      sequence->placement.user->planned_rows = tenant_of(*sequence).planned_rows = 0;
    }
  }
  decoding_ = work_.rows;
  if (prompts_.empty()) return;
  if (Sequence* first = *std::ranges::min_element(prompts_, gets_rows_before);
      first->has_picture_work()) {
    picture_step_seconds_ = budget_.picture_step_seconds(work_, needs_low_latency(running));
    if (picture_step_seconds_ == 0) return;
    picture_owner_ = first;
    first->placement.user->prompt_rows += kTurnTokens;
    return;
  }
  std::erase_if(prompts_, std::mem_fn(&Sequence::has_picture_work));
  const StepLimit limit = budget_.allow(work_, needs_low_latency(running), copy_seconds);
  if (!add_prompt_rows(limit)) round_to_tiles(limit);
  for (const Row& row : prompt_rows_) ++row.sequence->placement.user->prompt_rows;
}

void StepSizer::add_drafts(Sequence& sequence) {
  for (int draft = 0; draft < sequence.drafts(); ++draft) {
    work_ = with_next_row(work_, sequence);
    ++sequence.placement.step_tokens;
  }
}

void StepSizer::observe(double seconds) { budget_.observe(work_, work_.rows - decoding_, seconds); }

// Returns whether the prompts got all that they could take.
bool StepSizer::add_prompt_rows(const StepLimit& limit) {
  while (!prompts_.empty()) {
    Sequence& sequence = **std::ranges::min_element(prompts_, gets_rows_before);
    const Position end = chunk_end(sequence);
    for (int64_t turn = prompt_rows_of(*sequence.placement.user) % kTurnTokens;
         turn < kTurnTokens && next_row(sequence) < end; ++turn) {
      const StepWork larger = with_next_row(work_, sequence);
      if (!budget_.fits(larger, limit)) return false;
      prompt_rows_.push_back({&sequence, work_});
      work_ = larger;
      ++sequence.placement.step_tokens;
      ++sequence.placement.user->planned_rows;
      ++tenant_of(sequence).planned_rows;
    }
    if (next_row(sequence) == end) std::erase(prompts_, &sequence);
    if (next_row(sequence) < sequence.goal()) continue;
    // The prompt is complete, and its first token should not wait for heavier owners' prompts.
    std::erase_if(prompts_,
                  [&](const Sequence* other) { return is_lighter_owner(sequence, *other); });
  }
  return true;
}

// Gives up the rows of a last, partial tile, unless that would starve the prompts.
void StepSizer::round_to_tiles(const StepLimit& limit) {
  for (const int tile : {kLargeTile, kSmallTile}) {
    const int extra = work_.rows % tile;
    if (extra == 0) return;
    if (extra >= std::ssize(prompt_rows_)) continue;
    const auto cut = prompt_rows_.end() - extra;
    if (!budget_.is_fair_to_prompts(cut->work_before, limit)) continue;
    work_ = cut->work_before;
    std::for_each(cut, prompt_rows_.end(), [](Row& row) { --row.sequence->placement.step_tokens; });
    prompt_rows_.erase(cut, prompt_rows_.end());
  }
}

// Checkpointed state can be saved only between steps, so a chunk stops where a snapshot is due.
Position StepSizer::chunk_end(const Sequence& sequence) const {
  const Position end = sequence.end_of_ready_rows();
  if (!has_state_) return end;
  const Position last_boundary = page_start(sequence.goal() - 1);
  return std::min({sequence.next_snapshot(end),
                   round_up(sequence.computed() + 1, snapshot_interval_),
                   last_boundary > sequence.computed() ? last_boundary : sequence.goal()});
}

}  // namespace ternd
