#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/cache/cache.h"
#include "engine/request.h"
#include "engine/runner.h"
#include "engine/sampling/sampling_state.h"
#include "engine/scheduler/placement.h"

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
  std::span<const Token> tokens() const { return tokens_; }
  int prompt_length() const { return static_cast<int>(request_.prompt.size()); }
  int generated() const { return static_cast<int>(tokens_.size()) - prompt_length(); }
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
  SampleRequest sample_request(Position row) const;

  // Call when it has been given a lease.
  void on_admitted(double now);

  // Takes the results of a step, once the lease has advanced.
  void on_step(std::span<const SampledToken> results, double now);

  Lease lease;
  Placement placement;
  GenerationUpdate output;  // its owner takes the tokens and scores away

 private:
  bool is_scoring() const { return request_.score_prompt && scored_ < prompt_length() - 1; }
  void append(const SampledToken& sampled);

  SequenceId id_;
  GenerationRequest request_;
  std::vector<Token> tokens_;
  SamplingState sampling_;
  std::vector<Position> kept_snapshots_;  // sorted
  int scored_ = 0;                        // rows of the prompt whose scores were reported
  double arrived_at_;
  std::optional<double> admitted_at_;
};

}  // namespace ternd
