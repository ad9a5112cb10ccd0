#pragma once

#include <map>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "engine/interface/options.h"
#include "engine/interface/runner.h"
#include "engine/speculation/draft_passes.h"
#include "engine/speculation/draft_row_allocator.h"
#include "engine/speculation/drafter_trial.h"
#include "engine/speculation/guesses.h"

namespace ternd {

// Decides the drafts of each step. Time has a price: the tokens that it has lately been yielding. A
// pass of the drafter, or a row for a draft, is bought if it is expected to yield more than that.
//
// A step goes: `begin`, any number of `plan_pass` and `commit_pass`, `propose`, `observe`.
class Speculator {
 public:
  // `drafter` may be null. `cache` is the target's.
  Speculator(const RunnerLimits& limits, const SpeculationOptions& options, const Drafter* drafter,
             Cache& cache);

  // Call once the step has been sized. A step with prompt tokens has no time to spare for drafts.
  void begin(std::span<Sequence* const> running, double now);

  // Null once no further pass is worth its time.
  const DraftPlan* plan_pass();
  void commit_pass(std::span<const DraftToken> guesses, double seconds);

  // Gives the sequences their drafts, and the pages for them.
  void propose();

  // Takes the time of the step without its passes, once the sequences have their new tokens.
  void observe(double seconds);

  // For a sequence that stops running.
  void release(Sequence& sequence);

  bool audit(std::span<Sequence* const> running) const;

 private:
  struct Candidate {
    Guesses guesses;
    bool asks_model = false;  // in the next pass
    int lane = 0;
    int lag = 0;
    double turn = 0;       // for a lane: its place in its party, over the party's weight
    int guesses_read = 0;  // by the drafter's deeper passes
  };

  bool is_fixed() const { return options_.min_tokens == options_.max_tokens; }
  VerifyCost& cost_of(std::span<Sequence* const> batch);
  int room_for(const Sequence& sequence, int sequences) const;

  void find_askers();
  void deal_lanes();
  bool is_worth_catching_up(const Candidate& candidate, double chance) const;
  void narrow_askers();
  double appraise(int passes, double seconds, double DraftCost::*estimate);
  void add_first_pass();
  void add_deeper_pass();

  int place_of(const Candidate* candidate) const {
    return static_cast<int>(candidate - candidates_.data());
  }
  double spare_seconds() const;

  RunnerLimits limits_;
  SpeculationOptions options_;
  Cache& cache_;
  std::optional<DraftPasses> passes_;
  Acceptance acceptance_;
  DrafterTrial trial_;
  std::map<std::pair<int, int>, VerifyCost> verify_costs_;  // by classes of batch size and depth
  int64_t steps_ = 0;
  // Moving means of a step's tokens for each sequence, and of its time in plain steps.
  double recent_tokens_ = 1;
  double recent_time_ = 1;

  // Of the present step.
  std::vector<Candidate> candidates_;
  std::vector<Candidate*> askers_;
  Candidate* probed_ = nullptr;
  VerifyCost* verify_cost_ = nullptr;  // null if the step has prompt tokens
  std::vector<DraftCost> costs_;
  double plain_seconds_ = 0;
  double price_ = 0;  // tokens for the time of a plain step
  int depth_ = 0;
  int drafts_ = 0;
  double pass_seconds_ = 0;
  double priced_pass_seconds_ = 0;  // of the next pass, as it was when that was bought
  DraftLimiter ration_;
  DraftRowAllocator row_allocator_;
};

}  // namespace ternd
