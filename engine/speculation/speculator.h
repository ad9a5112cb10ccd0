#pragma once

// engine/speculation decides how many tokens to guess in each step, for whom, and from what source,
// by measuring what guesses cost and how often they are right. The drafters are in engine/draft.

#include <functional>
#include <list>
#include <map>
#include <span>
#include <utility>
#include <vector>

#include "engine/interface/options.h"
#include "engine/interface/runner.h"
#include "engine/speculation/draft_passes.h"
#include "engine/speculation/draft_row_allocator.h"
#include "engine/speculation/drafter_trial.h"
#include "engine/speculation/guesses.h"
#include "engine/speculation/waste_limiter.h"

namespace ternd {

// Decides the drafts of each step. It runs a pass of the drafter, or gives a draft a row, only if
// that is expected to yield more tokens than the same time has lately been yielding.
//
// A step goes: `begin`, any number of `plan_pass` and `commit_pass`, `propose`, `observe`.
class Speculator {
 public:
  // `drafter` may be null. `cache` is the main model's.
  Speculator(const RunnerLimits& limits, const SpeculationOptions& options, const Drafter* drafter,
             Cache& cache);

  // Call once the step has been sized. A step with prompt tokens has no time to spare for drafts.
  // `turn_seconds` limits the step and its passes together, for the sake of other models.
  void begin(std::span<Sequence* const> running, double now, double turn_seconds);

  // Returns null once no further pass is worth its time.
  const DraftPlan* plan_pass();
  void commit_pass(std::span<const DraftToken> guesses, double seconds);

  // Gives the sequences their drafts, and the pages for them.
  void propose();

  // Takes the time of the step without its passes, once the sequences have their new tokens.
  void observe(double seconds);

  // Call when a sequence stops running.
  void release(Sequence& sequence);

  // Call when a sequence leaves for good. Later ones of its scope may draft from its reply.
  void remember(const Sequence& sequence);

  bool audit(std::span<Sequence* const> running) const;

 private:
  struct Candidate {
    Guesses guesses;
    bool uses_drafter = false;  // in the next pass
    int lane = 0;
    int lag = 0;           // tokens that the drafter has yet to read
    double turn = 0;       // orders the claims to lanes: its rank within its user, over the weight
    int guesses_read = 0;  // by the drafter's deeper passes
  };

  // A drafter, and what is known about it.
  struct Contender {
    Contender(const DrafterLimits& limits, int vocabulary, Cache& cache, bool is_rival)
        : passes(limits, vocabulary, cache, is_rival), trial(passes.style()) {}

    DraftPasses passes;
    DrafterTrial trial;
  };

  // The number of further passes that is expected to gain the most tokens.
  struct PassPlan {
    int passes = 0;
    double gain = 0;
    double gain_without = 0;  // with only the passes that are required
    double first_seconds = 0;
  };

  bool is_fixed() const { return options_.min_tokens == options_.max_tokens; }
  VerifyCost& cost_of(std::span<Sequence* const> batch);
  int room_for(const Sequence& sequence, int sequences) const;
  const RecentReplies* replies_for(const Sequence& sequence) const;

  void choose_drafter();
  void choose_drafting(Contender& drafter, bool may_try);
  void assign_lanes();
  bool is_worth_catching_up(const Candidate& candidate, double chance) const;
  PassPlan plan_passes();
  void drop_unprofitable();
  double net_gain(int passes, double seconds, double DraftCost::*estimate);
  void add_first_pass();
  void add_deeper_pass();
  void prune_drafting() { std::erase_if(drafting_, std::not_fn(&Candidate::uses_drafter)); }

  int place_of(const Candidate* candidate) const {
    return static_cast<int>(candidate - candidates_.data());
  }
  double spare_seconds() const;

  RunnerLimits limits_;
  SpeculationOptions options_;
  Cache& cache_;
  std::list<Contender> drafters_;  // two at most
  ReplyIndex replies_;
  Acceptance acceptance_;
  std::map<std::pair<int, int>, VerifyCost> verify_costs_;  // by classes of batch size and depth
  int64_t steps_ = 0;
  // Moving means of a step's tokens for each sequence, and of its time in plain steps.
  double recent_tokens_ = 1;
  double recent_time_ = 1;
  WasteLimiter waste_;

  // The rest describes the present step.
  DraftPasses* passes_ = nullptr;  // these two are those of the one drafter that it uses, if any
  DrafterTrial* trial_ = nullptr;
  bool is_second_best_ = false;  // that drafter is used only for the sake of its trial
  std::vector<Candidate> candidates_;
  std::vector<Candidate*> drafting_;  // those in the drafter's next pass
  Candidate* on_trial_ = nullptr;
  VerifyCost* verify_cost_ = nullptr;  // null if the step has prompt tokens
  std::vector<DraftCost> costs_;
  double turn_seconds_ = 0;
  double plain_seconds_ = 0;
  double tokens_per_step_ = 0;  // what the time of one plain step is expected to yield
  bool is_busy_ = false;        // the WasteLimiter applies
  bool gains_clearly_ = false;  // the next pass is the first, and is expected to add kClearGain
  int depth_ = 0;
  int drafts_ = 0;
  double pass_seconds_ = 0;
  double expected_pass_seconds_ = 0;  // of the next pass, as predicted when it was decided on
  DraftLimiter limiter_;
  DraftRowAllocator row_allocator_;
};

}  // namespace ternd
