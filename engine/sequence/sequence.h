#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/cache/cache.h"
#include "engine/interface/request.h"
#include "engine/interface/runner.h"
#include "engine/sequence/draft_state.h"
#include "engine/sequence/placement.h"
#include "engine/sequence/sampling_state.h"

namespace ternd {

using SequenceId = int64_t;  // rises in order of arrival

// One request's progress. It has tokens known and tokens computed, and each step narrows the gap:
// prefill, decoding, a prefix hit and resuming after a pause differ only in how wide that is.
// Times are seconds on any one clock.
class Sequence {
 public:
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
  Position computed() const { return lease.computed; }

  // How far it must be computed before it gains a token, or ends without one.
  Position goal() const;

  bool is_decoding() const { return generated() > 0 && computed() + 1 == goal(); }
  bool was_admitted() const { return admitted_at_.has_value(); }

  // The prefix that it may take from the cache: never the last row, nor one that is yet to be
  // scored.
  std::span<const Token> reusable_tokens() const;

  // Asks that checkpointed state be kept at the page boundary at or before `position`.
  void keep_snapshot_at(Position position);
  bool keeps_snapshot_at(Position boundary) const;

  // The first such boundary past `computed()`, or else the goal.
  Position next_kept_snapshot() const;

  // Rows from this one on need logits.
  Position first_sampled_row() const;

  // What it points to is valid until the sequence gains or loses a token or a draft.
  SampleRequest sample_request(Position row) const;

  // Drafts are guesses at its next tokens, for the coming step to verify.
  std::span<const Token> tokens_and_drafts() const {
    return tokens_.empty() ? *request_.shared_prompt : tokens_;
  }
  int drafts() const { return static_cast<int>(tokens_and_drafts().size()) - known_; }

  // How many drafts it can have. The step draws one more token, which `max_tokens` must allow.
  int room_for_drafts() const;

  // Refuses a token that breaks the constraint, and an end token, after which no row is of use.
  bool add_draft(Token token);
  void keep_drafts(int count);

  // Takes the step's results for its last known token and its drafts, and keeps the drafts that
  // equal what was sampled.
  void verify_drafts(std::span<const SampledToken> results);

  // Call when it has been given a lease.
  void on_admitted(double now);

  // Takes the results of a step, less those of rejected drafts, once the lease has advanced.
  void on_step(std::span<const SampledToken> results, double now);

  Lease lease;
  Placement placement;
  DraftState speculation;
  GenerationUpdate output;  // its owner takes the tokens and scores away

 private:
  // What the row before a draft is sampled with.
  struct DraftRules {
    std::vector<LogitAdjustment> adjustments;
    std::vector<uint64_t> allowed;
  };

  bool is_scoring() const { return request_.score_prompt && scored_ < prompt_length() - 1; }
  bool is_end(Token token) const;
  void push_token(Token token);
  void append(const SampledToken& sampled);
  void note_prefill();

  SequenceId id_;
  GenerationRequest request_;  // its prompt is always `shared_prompt`
  // `known_` of them, then the drafts. It is empty until the sequence passes its prompt.
  std::vector<Token> tokens_;
  int known_;
  // Both are at the end of the drafts. There is no cursor without a constraint.
  SamplingState sampling_;
  std::unique_ptr<ConstraintCursor> cursor_;
  std::vector<DraftRules> draft_rules_;   // at least one for each draft
  std::vector<Position> kept_snapshots_;  // sorted
  int scored_ = 0;                        // rows of the prompt whose scores were reported
  double arrived_at_;
  std::optional<double> admitted_at_;
};

}  // namespace ternd
