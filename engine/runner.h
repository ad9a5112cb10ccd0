#pragma once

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
};

struct PageCopy {
  PageId from = 0;
  PageId to = 0;
};

// What it points to stays unchanged until the step is collected.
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
};

}  // namespace ternd
