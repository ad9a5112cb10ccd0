#pragma once

#include <optional>
#include <span>
#include <vector>

#include "kernels/sampling.h"
#include "kernels/types.h"

namespace ternd {

// A run of one sequence's tokens: a prompt chunk, one decode token, or drafts to verify.
struct Segment {
  Position first = 0;  // everything before it is already cached
  std::span<const Token> tokens;
  std::span<const PageId> pages;  // the lead pages, then those for [0, first + tokens.size())
  // The sequence's checkpointed components, valid at `first` and advanced in place. When `first`
  // is 0 their old content is ignored.
  std::span<const PageId> state;
  std::span<const SampleRequest> samples;  // for the last rows; empty in mid-prompt
  std::span<const PageId> tail;            // RunnerLimits::tail_pages
  // How many of the last tokens are guesses. If any are, every row is sampled, and `state` is not
  // valid again until Runner::accept. With state or tail pages, all its rows are in one page.
  int drafts = 0;
};

struct PageCopy {
  PageId from = 0;
  PageId to = 0;
};

// What it points to stays unchanged until the step is collected. With a RAM tier, a step may have
// copies and no segments.
struct StepPlan {
  std::vector<PageCopy> copies;  // done in order, before the segments
  std::vector<Segment> segments;
};

// One pool of equal pages holds both kinds of sequence state, so they share one budget. Paged
// components (keys and values) take a page for every kPageTokens tokens. Checkpointed ones (a
// recurrent state) take `state_pages` pages for each live sequence and each snapshot.
struct RunnerLimits {
  int pages = 0;
  int state_pages = 0;  // 0 for a model with attention only
  int context = 0;      // tokens in the longest sequence
  int step_tokens = 0;  // tokens in the largest step
  int vocabulary = 0;
  // These come before a sequence's first page, are written with it and are shared with it.
  int lead_pages = 0;
  // Each live sequence has these to itself. They describe only its unfinished page, so they need no
  // snapshot, and a rollback may not leave the page of the step's last row.
  int tail_pages = 0;
  int verified_rows = 0;  // the most in one step, over all the segments that have drafts
  // The RAM tier: ids in [pages, pages + host_pages). They appear only in copies, a step's or a
  // pass's, and never at both ends of one. A Drafter's own pool has none.
  int host_pages = 0;
  double host_copy_seconds = 0;  // to move one page to or from the RAM tier
};

// One sequence's part in a pass of a Drafter. Before a step, a sequence has one pass of depth 0
// over its known tokens, and then perhaps passes of depth 1, 2, ... over the guess just made.
struct DraftSegment {
  // It has one sample, for the first guess, or none if the drafter is only catching up. Depth 0
  // advances `state`; deeper passes write `pages` and `tail` but leave `state` as it was.
  Segment rows;
  int depth = 0;
  int lane = 0;  // below DrafterLimits::lanes, and the sequence's own until the step is submitted
};

struct DraftPlan {
  std::vector<PageCopy> copies;  // within the pool that the segments use; done before them
  std::vector<DraftSegment> segments;
};

struct DraftToken {
  Token token = 0;
  float probability = 0;  // the drafter's own, before adjustments and temperature
};

struct DrafterLimits {
  // A drafter with a pool of its own reads only what its passes give it, so it costs nothing while
  // it is not asked, and catches up later. One without is fed by every step of its Runner and keeps
  // its components in that one's pages: its pass of depth 0 is the one token that the step starts
  // with, and changes no state.
  std::optional<RunnerLimits> pool;
  int lanes = 0;         // sequences that may be drafted for at once
  int block_tokens = 1;  // guesses from one sample; above 1, there is no pass of depth 1
};

// Guesses what a Runner will sample. Nothing that it does can change what the Runner computes. A
// pass and a step are never in flight together.
class Drafter {
 public:
  virtual ~Drafter() = default;

  virtual const DrafterLimits& limits() const = 0;

  virtual void submit(const DraftPlan& plan) = 0;

  // Gives `block_tokens` guesses for each sample, in the plan's order, all within the Runner's
  // vocabulary. They are valid until the next `submit`.
  virtual std::span<const DraftToken> collect() = 0;
};

// The scheduler's whole view of a model. One step is in flight at a time.
class Runner {
 public:
  virtual ~Runner() = default;

  virtual const RunnerLimits& limits() const = 0;

  // Starts a step. On an asynchronous device this returns before the step is done.
  virtual void submit(const StepPlan& plan) = 0;

  // Waits for the step, and gives one result for each of its samples, in the plan's order. They
  // are valid until the next `submit`.
  virtual std::span<const SampledToken> collect() = 0;

  // Follows the `collect` of a step that had drafts, while its plan is unchanged and before any
  // other work. Each segment keeps its first `rows[i]` rows, at least one and all if it had no
  // drafts, and its state becomes what those alone would have made it. It need not wait for that.
  virtual void accept(std::span<const int> /*rows*/) {}

  // Null if the model has nothing to draft with. It lasts as long as the runner.
  virtual Drafter* drafter() { return nullptr; }
};

}  // namespace ternd
