#pragma once

// engine/sequence holds one request's progress, and what both the scheduler and speculation need to
// know in order to plan for it: its owner's fair share, and how long steps take and may take.

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/cache/cache.h"
#include "engine/cache/disk_keys.h"
#include "engine/cache/encoded_rows.h"
#include "engine/interface/request.h"
#include "engine/interface/runner.h"
#include "engine/sequence/draft_state.h"
#include "engine/sequence/sampling_state.h"

namespace ternd {

using SequenceId = int64_t;  // rises in order of arrival
using RequestId = int64_t;   // a generation's is also its sequence's id

class Sequence;
struct OwnerNode;

// The scheduler's record of a sequence.
struct Placement {
  enum class Status {
    kQueued,          // for a slot or for pages
    kAwaitingPrefix,  // until `prefix_source` has computed the prefix that they share
    kAwaitingInput,   // until its pages have come from the disk, or its picture is decoded
    kAwaitingLane,    // until the projector can take its picture
    kRunning,
    kBlocked,  // until its reader catches up
    kGone,
  };

  Status status = Status::kGone;
  OwnerNode* user = nullptr;
  Sequence* prefix_source = nullptr;
  std::vector<Sequence*> prefix_waiters;  // the sequences whose `prefix_source` is this one
  Position awaited_prefix = 0;            // the shortest prefix that any of them waits for
  int step_tokens = 0;                    // its rows in the present step

  int64_t charged = 0;           // tokens counted against its owner
  int64_t charged_at_start = 0;  // `charged` when it last got a slot
  int64_t started_at_step = 0;   // the step at which it last got a slot

  // The highest position that this sequence has computed. Rows below it are not charged twice.
  Position furthest = 0;
  Position reserved_recompute = 0;  // see PausePolicy
  int64_t refused_epoch = -1;       // when it last did not fit; see SlotAssigner::try_start
  Position paged_at_lookup = 0;     // Match::paged, when it got its pages
  bool has_awaited_input = false;   // since it last had a slot
};

// The disk tier's record of a sequence.
struct DiskState {
  DiskKeys keys;
  int offered_pages = 0;  // the entries of its page table that have been passed on to be saved
  int failed_loads = 0;
  bool was_crowded_out = false;  // at its last try to start, by its tenant's other loads
  double computing_seconds = 0;  // what its latest load saves; 0 if that is not known
  std::optional<Position> hit_without_disk;  // where it could have resumed before its first load
};

// How far a sequence has come with its next MediaSpan.
struct PictureState {
  const MediaSpan* span = nullptr;
  bool has_lane = false;  // from the start of its job until all the rows are computed
  std::unique_ptr<PictureJob> job;
  std::shared_ptr<EncodedRows> rows;
  bool was_found = false;  // its rows were in the EncodedRowCache
  // Rows that go through together have passed so many layers, which gave these values.
  int layers = 0;
  std::vector<float> residual;
};

// The record of a sequence that is one input of an EmbeddingRequest.
struct InputState {
  RequestId request = 0;
  int second_text_at = 0;
  std::span<float> vector;  // receives its result
  int counted_tokens = 0;   // in its request's statistics
};

// Throws an Error, which begins with `name`, if the tokens are too few, too many or unknown.
void check_prompt(std::span<const Token> tokens, const RunnerLimits& limits, std::string_view name);

// One request's progress. Some of its tokens are known, fewer are computed, and each step narrows
// the gap: prefill, decoding, a prefix hit and resuming after a pause differ only in how wide the
// gap is. Times are seconds on any one clock.
class Sequence {
 public:
  enum class Keep { kInPool, kBelowPool };

  // Throws an Error for a request that the model cannot take.
  Sequence(SequenceId id, GenerationRequest request, const RunnerLimits& limits, double now);
  Sequence(const Sequence&) = delete;
  Sequence& operator=(const Sequence&) = delete;

  SequenceId id() const { return id_; }
  const std::string& scope() const { return request_.cache_scope; }
  const Owner& owner() const { return request_.owner; }
  std::span<const Token> tokens() const { return tokens_and_drafts().first(known_); }
  int prompt_length() const { return static_cast<int>(request_.shared_prompt->size()); }
  int generated() const { return known_ - prompt_length(); }
  int tokens_left() const { return request_.max_tokens - generated(); }
  bool is_greedy() const { return request_.sampling.temperature <= 0; }
  bool reuses_cache() const { return request_.reuse_cache; }
  std::span<const MediaSpan> media() const { return request_.media; }
  Position computed() const { return lease.computed; }

  // The position up to which it must be computed before it gains a token, or ends without one.
  Position goal() const;

  bool is_decoding() const { return generated() > 0 && computed() + 1 == goal(); }
  bool was_admitted() const { return admitted_at_.has_value(); }

  // The prefix that may come from the cache. It excludes the last row, and rows yet to be scored.
  std::span<const Token> reusable_tokens() const;

  // The whole pages at its start that `other` is going to compute as well.
  Position prefix_shared_with(const Sequence& other) const;

  // Asks that a snapshot be kept at the last place, up to `position`, where a hit could end.
  void keep_snapshot_at(Position position) { snapshots_[boundary_at(position)] = Keep::kInPool; }
  void keep_snapshot_below_at(Position position) {
    snapshots_.emplace(boundary_at(position), Keep::kBelowPool);
  }
  bool keeps_snapshot_at(Position boundary) const;  // in the pool
  const std::map<Position, Keep>& snapshots() const { return snapshots_; }

  // The first place past `computed()` where any tier is to get a snapshot, or else `limit`.
  Position next_snapshot(Position limit) const;

  // The first span with rows yet to be computed, or null.
  const MediaSpan* next_span() const;

  // Whether it must encode a picture, or take one through the layers, before any more rows.
  bool has_picture_work() const;

  // Otherwise, its next segment may reach this far with the encoded rows that it has.
  Position end_of_ready_rows() const;

  // Whether its state and its private pages are those of `computed()`, so that they may be saved.
  bool is_settled() const { return lease.loading_to == 0 && picture.layers == 0; }

  // A segment of its rows from `computed()` to `end`, with no samples and no encoded rows.
  Segment segment(const Cache& cache, Position end) const;

  // Rows from this one on need logits.
  Position first_sampled_row() const;

  // The result points to memory that is valid until the sequence gains or loses a token or a draft.
  SampleRequest sample_request(Position row) const;

  // Drafts are guesses at its next tokens, for the coming step to verify.
  std::span<const Token> tokens_and_drafts() const {
    return tokens_.empty() ? *request_.shared_prompt : tokens_;
  }
  int drafts() const { return static_cast<int>(tokens_and_drafts().size()) - known_; }

  // Null without a constraint. It stands after the drafts, and must be left there.
  ConstraintCursor* cursor() const { return cursor_.get(); }

  // How many drafts it can have. The step draws one more token, which `max_tokens` must allow.
  int room_for_drafts() const;

  // Returns false for a token that breaks the constraint, and for an end token: nothing follows it.
  bool add_draft(Token token);
  void keep_drafts(int count);

  // Takes the step's results for its last known token and its drafts, and keeps the drafts that
  // equal what was sampled.
  void verify_drafts(std::span<const SampledToken> results);

  // Call when its lease has been filled.
  void on_admitted(double now);

  // Takes the results of a step, less those of rejected drafts, once the lease has advanced.
  void on_step(std::span<const SampledToken> results, double now);

  Lease lease;
  Placement placement;
  DraftState speculation;
  InputState input;
  DiskState disk;
  PictureState picture;
  GenerationUpdate output;  // the engine moves the tokens and scores out after each step

 private:
  // The penalties and the mask with which the row before a draft is sampled.
  struct DraftRules {
    std::vector<LogitAdjustment> adjustments;
    std::vector<uint64_t> allowed;
  };

  bool is_scoring() const { return request_.score_prompt && scored_ < prompt_length() - 1; }
  Position boundary_at(Position position) const {
    return resumable_boundary(media(), joins_media_, position);
  }
  bool is_end(Token token) const;
  void push_token(Token token);
  void append(const SampledToken& sampled);
  void note_prefill();

  SequenceId id_;
  GenerationRequest request_;  // its prompt is always `shared_prompt`
  // The `known_` tokens, then the drafts. It stays empty while the sequence is only its prompt.
  std::vector<Token> tokens_;
  int known_;
  // These two have advanced over the drafts as well. Without a constraint, the cursor is null.
  SamplingState sampling_;
  std::unique_ptr<ConstraintCursor> cursor_;
  std::vector<DraftRules> draft_rules_;  // at least one for each draft
  bool joins_media_;
  std::map<Position, Keep> snapshots_;
  int scored_ = 0;  // rows of the prompt whose scores were reported
  double arrived_at_;
  std::optional<double> admitted_at_;
};

}  // namespace ternd
