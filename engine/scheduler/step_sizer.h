#pragma once

#include <span>
#include <vector>

#include "engine/interface/runner.h"
#include "engine/sequence/sequence.h"
#include "engine/sequence/step_budget.h"

namespace ternd {

// Decides how many tokens each running sequence computes in a step: one for each that is decoding,
// and what the budget leaves for the prompts, in turns.
class StepSizer {
 public:
  explicit StepSizer(const RunnerLimits& limits);

  // Limits the next step to its model's turn; see Turn::seconds.
  void limit_turn(double seconds) { budget_.limit_turn(seconds); }

  // As in StepNeeds.
  double plain_seconds(std::span<Sequence* const> running);

  // How long the next step may spend on copies to and from RAM.
  double copy_seconds(std::span<Sequence* const> running);

  // Sets each sequence's `placement.step_tokens`. Prompts all get none only beside a stream, or in
  // a step that gives their time to a picture.
  void size(std::span<Sequence* const> running, double copy_seconds);

  // The sequence whose picture has the prompts' time in this step, or null, and how long the whole
  // step may then take.
  Sequence* picture_owner() const { return picture_owner_; }
  double picture_step_seconds() const { return picture_step_seconds_; }

  // As in StepBudget.
  double prompt_seconds(Position first, Position end) { return budget_.prompt_seconds(first, end); }

  // Adds rows for the drafts that a sequence has been given since `size`.
  void add_drafts(Sequence& sequence);

  // Takes the time of the step that was sized last.
  void observe(double seconds);

 private:
  struct Row {
    Sequence* sequence;
    StepWork work_before;
  };

  bool add_prompt_rows(const StepLimit& limit);
  void round_to_tiles(const StepLimit& limit);
  Position chunk_end(const Sequence& sequence) const;

  bool has_state_;
  int snapshot_interval_;
  StepBudget budget_;
  StepWork work_;
  int decoding_ = 0;                // sequences
  std::vector<Sequence*> prompts_;  // those that can take more rows
  std::vector<Row> prompt_rows_;    // in the order in which they were added
  Sequence* picture_owner_ = nullptr;
  double picture_step_seconds_ = 0;
};

}  // namespace ternd
