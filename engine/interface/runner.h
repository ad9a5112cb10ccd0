#pragma once

#include <optional>
#include <span>
#include <vector>

#include "engine/interface/picture.h"
#include "engine/interface/stats.h"
#include "kernels/sampling.h"
#include "kernels/types.h"

namespace ternd {

class PageStore;

// One sequence's consecutive tokens in a step: a prompt chunk, or a decode token and its drafts.
struct Segment {
  Position first = 0;  // of tokens[0]; all earlier positions are already computed
  std::span<const Token> tokens;
  std::span<const PageId> pages;  // the lead pages, then those for [0, first + tokens.size())
  // The pages of the sequence's checkpointed state. They are valid at `first`, and the step updates
  // them in place. When `first` is 0, their old content is ignored.
  std::span<const PageId> state;
  std::span<const SampleRequest> samples;  // for the last rows; empty in mid-prompt
  std::span<const PageId> tail;            // see RunnerLimits::tail_pages
  // How many of the last tokens are guesses. If any are, every row is sampled, `state` is invalid
  // until Runner::accept, and, in a model with state or tail pages, all rows lie in one page.
  int drafts = 0;
  std::span<float> vector;  // if not empty, receives the last row's; see RunnerLimits::vector_size
  // A block of RunnerLimits::window_pages ids for each page of tokens, from `first_window_page` on.
  // They cover all that the segment's rows see and write, and perhaps more.
  std::span<const PageId> window;
  int first_window_page = 0;
  // All the sequence's spans, from which the positions for RoPE follow. A segment overlaps at most
  // one of them, and `media_rows` then has the encoded rows of that overlap alone.
  std::span<const MediaSpan> media;
  std::span<float> media_rows;
  // With RunnerLimits::joins_media, a span is a segment with no samples, alone in its step. It goes
  // through these layers only, and the step leaves their output in `media_rows` for the next ones.
  // Other steps may come between.
  int first_layer = 0;
  int layers = 0;  // 0 for all
};

struct PageCopy {
  PageId from = 0;
  PageId to = 0;
};

// The memory that a plan points to must not change until the step is collected. A step may have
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
  // Lead pages come before a sequence's first page, and are written and shared along with it.
  int lead_pages = 0;
  // Tail pages are private to each live sequence. They describe only its unfinished page, so they
  // need no snapshot, but a rollback cannot go back past the start of the step's last page.
  int tail_pages = 0;
  int verified_rows = 0;  // the most rows in one step, summed over the segments with drafts
  // Pages of the RAM tier have the ids [pages, pages + host_pages). They appear only in copies, and
  // never at both ends of one. A Drafter's own pool has no RAM tier.
  int host_pages = 0;
  double host_copy_seconds = 0;  // to move one page to or from the RAM tier
  // If not 0, the model generates nothing, and its segments have no samples. It gives this many
  // floats for the last row of a sequence: an embedding, or a ranker's one score.
  int vector_size = 0;
  // A row of a sliding layer sees `window_tokens` positions, its own included. Such layers take a
  // block of `window_pages` more pages for every kPageTokens tokens, until no row can see those.
  // Both are 0 without sliding layers. No model has both these and checkpointed state.
  int window_tokens = 0;
  int window_pages = 0;
  int layers = 0;
  // The rows of a MediaSpan see one another, so neither a step nor a cache hit may end among them.
  bool joins_media = false;
  // The slots of the Runner's PageStore have the next ids after the RAM tier's. They appear only in
  // copies, with a device page at the other end.
  int disk_slots = 0;
  // A step copies the weights that it needs, so a large one costs little more than a small one.
  bool prefers_whole_steps = false;
  // So many cards work at once. If that is more than 1, a step that gives no sample and no vector
  // is collected while the last card is still busy with it.
  int pipelined_stages = 1;
};

// The part of the vocabulary that a drafter's output head scores for one sequence.
struct ScoredTokens {
  int leading = 0;                // the tokens below this; 0 for the whole vocabulary
  std::span<const Token> others;  // ascending, and none below `leading`
};

// One sequence's part in a pass, which is one run of a Drafter. Before a step, a sequence has a
// pass of depth 0 over its known tokens, then perhaps passes of depth 1, 2, ... over each guess.
struct DraftSegment {
  // The segment has one sample, for the first guess, or none if the drafter is only catching up.
  // Depth 0 advances `state`; deeper passes write `pages` and `tail` but leave `state` unchanged.
  Segment rows;
  int depth = 0;
  int lane = 0;  // indexes the drafter's per-sequence scratch; fixed until the step is submitted
  ScoredTokens scored;
  int block_rows = 1;  // positions from `rows.first` on that a block may write, and has pages for
};

struct DraftPlan {
  std::vector<PageCopy> copies;  // within the pool that the segments use; done before them
  std::vector<DraftSegment> segments;
  bool is_for_rival = false;  // see DrafterLimits::rival
};

struct DraftToken {
  Token token = 0;
  float probability = 0;  // according to the drafter, before adjustments and temperature
};

struct DrafterLimits {
  // A drafter with a pool of its own reads only what its passes give it, so it costs nothing while
  // unused, and catches up later. A drafter without one is fed by every step of its Runner and
  // keeps its keys and values in the Runner's pages. Its pass of depth 0 is then just the token
  // that the step starts with, and changes no state.
  std::optional<RunnerLimits> pool;
  int lanes = 0;         // sequences that may be drafted for at once
  int block_tokens = 1;  // guesses from one sample; above 1, there is no pass of depth 1
  // A drafter of blocks may be paired with one of single tokens, which has these limits. Neither
  // then has a pool, and each pass says which of them it is for.
  const DrafterLimits* rival = nullptr;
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

  // After a step with drafts, call this directly after `collect`, with the plan unchanged. Segment
  // i keeps its first `rows[i]` rows (at least one, and all if it had no drafts), and its state
  // becomes what those rows alone would have made it. The call may return before that work is done.
  virtual void accept(std::span<const int> /*rows*/) {}

  // Null if the model has nothing to draft with. The Runner owns the Drafter.
  virtual Drafter* drafter() { return nullptr; }

  // Null if there is no disk tier. The Runner owns the store.
  virtual PageStore* store() { return nullptr; }

  virtual ExpertCacheStats expert_cache_stats() const { return {}; }
};

}  // namespace ternd
