#include "engine/speculation/speculator.h"

#include <algorithm>
#include <utility>

#include "engine/sequence/step_budget.h"
#include "kernels/check.h"

namespace ternd {
namespace {

// Times in this file are in seconds, or in plain steps: multiples of the time that the same batch
// takes with no drafts. A time is turned into the tokens that it costs by `tokens_per_step_`.

// A step and its passes are aimed at no more than this share of the limit on its time.
constexpr double kStepLimitShare = 0.8;
// The first pass may take this share of the spare time, which leaves the rest to verify its
// guesses.
constexpr double kCatchUpShare = 0.7;
// With a minimum draft length, the first pass may have this many rows whatever they cost.
constexpr int kRequiredPassRows = 32;

// The cost of drafts is learnt for each class of batch; see `cost_of`.
constexpr int kExactBatchSizes = 8;
constexpr int kShallowTokens = 1024;
constexpr int kMostTimedDrafts = 128;

constexpr double kRateMemory = 0.9;  // the weight that a moving mean's past keeps at each step

// Longer times than these, in plain steps, are taken for stalls of the machine and are cut short.
constexpr double kLongestCountedStep = 4;
constexpr double kLongestCountedPasses = 10;

// In a busy batch, drafts must beat plain decoding by this factor, so that noise cannot pass for a
// gain.
constexpr double kBusyMargin = 1.2;
// If the drafter is expected to add this share to a busy step's tokens, its first pass is not
// charged to the WasteLimiter, whose budget is too small for a drafter to catch up on eight
// prompts.
constexpr double kClearGain = 0.2;

constexpr int kLookaheadPasses = 8;
constexpr double kTrialChance = 0.5;  // the chance of a right guess that a trial assumes

// A sequence's lag is the number of its tokens that the drafter must read before it can guess. A
// few are routine. Reading any more benefits the rest of the reply, which is assumed to be as long
// as the part so far, and at least kExpectedTokens long.
constexpr int kRoutineLag = 4;
constexpr int kExpectedTokens = 256;
constexpr int kExpectedTokensPerStep = 2;

// Spreads the rows of catching up over the reply's remaining steps, and returns one step's part.
int amortized_rows(const Sequence& sequence, int lag) {
  const int tokens =
      std::min(sequence.tokens_left(), std::max(kExpectedTokens, sequence.generated()));
  return std::max(0, lag - kRoutineLag) * kExpectedTokensPerStep / tokens;
}

}  // namespace

Speculator::Speculator(const RunnerLimits& limits, const SpeculationOptions& options,
                       const Drafter* drafter, Cache& cache)
    : limits_(limits), options_(options), cache_(cache), replies_(options.history_bytes) {
  TERND_CHECK(0 <= options.min_tokens && options.min_tokens <= options.max_tokens &&
              options.max_tokens <= kMaxDraftTokens);
  if (limits.verified_rows == 0 || options.max_tokens == 0) {
    options_.lookup = false;
  } else if (drafter != nullptr) {
    drafters_.emplace_back(drafter->limits(), limits.vocabulary, cache, false);
    if (const DrafterLimits* rival = drafter->limits().rival) {
      drafters_.emplace_back(*rival, limits.vocabulary, cache, true);
    }
  }
}

void Speculator::begin(std::span<Sequence* const> running, double now, double turn_seconds) {
  turn_seconds_ = turn_seconds;
  for (Contender& drafter : drafters_) drafter.passes.set_time(now);
  candidates_.clear();
  drafting_.clear();
  on_trial_ = nullptr;
  verify_cost_ = nullptr;
  depth_ = drafts_ = 0;
  pass_seconds_ = 0;
  is_busy_ = is_second_best_ = false;
  if (options_.lookup) {
    for (Sequence* sequence : running)
      update_lookup(*sequence, acceptance_, replies_for(*sequence));
  }
  if (running.empty() || !std::ranges::all_of(running, &Sequence::is_decoding)) return;
  if (!options_.lookup && drafters_.empty()) return;

  verify_cost_ = &cost_of(running);
  if (!verify_cost_->has_baseline(steps_) && !is_fixed()) return;
  const auto sequences = static_cast<int>(running.size());
  is_busy_ = sequences >= kBusySequences && options_.min_tokens == 0;
  if (is_busy_ && !waste_.begin_step()) return;
  verify_cost_->estimate(sequences, steps_, costs_);
  plain_seconds_ = std::max(kShortestStepSeconds, verify_cost_->plain_seconds());
  tokens_per_step_ =
      sequences * std::max(is_busy_ ? kBusyMargin : 1.0, recent_tokens_ / recent_time_);

  for (Sequence* sequence : running) {
    candidates_.push_back(
        {Guesses(*sequence, room_for(*sequence, sequences), acceptance_, replies_for(*sequence))});
  }
  limiter_.begin(running);
  // The drafter has to beat the speed that lookup's guesses would give alone. Allocating rows with
  // no passes works that speed out.
  net_gain(0, 0, &DraftCost::expected);
  tokens_per_step_ = std::max(tokens_per_step_, row_allocator_.speed());
  if (!drafters_.empty()) choose_drafter();
}

const DraftPlan* Speculator::plan_pass() {
  if (drafting_.empty()) return nullptr;
  drop_unprofitable();
  if (depth_ == 0) {
    add_first_pass();
  } else {
    add_deeper_pass();
  }
  return passes_->plan();
}

void Speculator::commit_pass(std::span<const DraftToken> guesses, double seconds) {
  passes_->commit(seconds);
  pass_seconds_ += seconds;
  // `observe` charges every pass as waste, so one that is exempt is credited here.
  if (is_busy_ && gains_clearly_) waste_.record(seconds / plain_seconds_);
  if (on_trial_ != nullptr) trial_->on_pass(seconds, on_trial_->uses_drafter);
  on_trial_ = nullptr;

  const int block = passes_->limits().block_tokens;
  TERND_CHECK(std::ssize(guesses) == block * std::ssize(drafting_));
  for (Candidate* candidate : drafting_) {
    const auto add = [&](const DraftToken& guess) { return candidate->guesses.add(guess); };
    candidate->uses_drafter =
        std::all_of(guesses.begin(), guesses.begin() + block, add) && block == 1;
    guesses = guesses.subspan(block);
  }
  prune_drafting();
  ++depth_;
}

void Speculator::propose() {
  if (candidates_.empty()) return;
  // The estimate is optimistic so that numbers of drafts that have not been timed get tried.
  net_gain(0, 0, &DraftCost::optimistic);
  for (int i = 0; i < std::ssize(candidates_); ++i) {
    Sequence& sequence = candidates_[i].guesses.sequence();
    candidates_[i].guesses.propose(row_allocator_.granted(i));
    if (!cache_.grow(sequence.lease, sequence.goal() + sequence.drafts())) sequence.keep_drafts(0);
    drafts_ += sequence.drafts();
  }
}

void Speculator::observe(double seconds) {
  ++steps_;
  for (Contender& drafter : drafters_) drafter.trial.on_step(seconds);
  if (verify_cost_ != nullptr) {
    verify_cost_->observe(drafts_, std::max(seconds, kShortestStepSeconds), steps_);
  }
  if (candidates_.empty()) return;
  const double verified =
      drafts_ == 0 ? 1 : std::min(kLongestCountedStep, seconds / plain_seconds_);
  const double spent = verified + std::min(kLongestCountedPasses, pass_seconds_ / plain_seconds_);
  double tokens = 0;
  for (Candidate& candidate : candidates_) {
    limiter_.record_step(candidate.guesses.sequence(), candidate.guesses.gained(), spent);
    tokens += candidate.guesses.gained();
    const int right = candidate.guesses.score();
    if (passes_ != nullptr)
      passes_->confirm(candidate.guesses.sequence(), std::min(right, candidate.guesses_read));
  }
  const double time = std::min(kLongestCountedStep, (seconds + pass_seconds_) / plain_seconds_);
  tokens /= static_cast<double>(candidates_.size());
  if (is_busy_) {
    // If a plain step were overestimated, drafts would seem to gain when they do not. So a step
    // with drafts is counted in units of the fastest recent plain step.
    const double doubt = std::max(1.0, plain_seconds_ / verify_cost_->least_plain_seconds());
    waste_.record(tokens - (drafts_ > 0 ? doubt : 1) * spent);
  }
  recent_tokens_ = kRateMemory * recent_tokens_ + (1 - kRateMemory) * tokens;
  recent_time_ = kRateMemory * recent_time_ + (1 - kRateMemory) * time;
}

void Speculator::release(Sequence& sequence) {
  for (Contender& drafter : drafters_) {
    drafter.trial.abandon(sequence);
    drafter.passes.release(sequence);
  }
}

void Speculator::remember(const Sequence& sequence) {
  if (!options_.lookup) return;
  replies_.add(sequence.scope(), sequence.lease.account, sequence.tokens(),
               sequence.prompt_length());
}

bool Speculator::audit(std::span<Sequence* const> running) const {
  const auto is_sound = [&](const Contender& drafter) { return drafter.passes.audit(running); };
  return std::ranges::all_of(drafters_, is_sound) && replies_.bytes() <= options_.history_bytes;
}

const RecentReplies* Speculator::replies_for(const Sequence& sequence) const {
  return sequence.reuses_cache() ? replies_.find(sequence.scope()) : nullptr;
}

// Small batches are timed by their exact size. Larger ones, and mean depths, go by powers of two.
VerifyCost& Speculator::cost_of(std::span<Sequence* const> batch) {
  const auto size = static_cast<int>(batch.size());
  int64_t tokens = 0;
  for (const Sequence* sequence : batch) tokens += sequence->computed();
  const std::pair key{size <= kExactBatchSizes ? size : kExactBatchSizes + bits_in(size - 1),
                      bits_in(tokens / size / kShallowTokens)};
  return verify_costs_.try_emplace(key, std::min(kMostTimedDrafts, limits_.verified_rows))
      .first->second;
}

// Returns the most drafts that a sequence may have. They may run on into a new page only if the
// pool has two free for each sequence, so that drafts never cause a pause. State and tail pages
// cannot be rolled back past the start of a page, so a model that has them never does so.
int Speculator::room_for(const Sequence& sequence, int sequences) const {
  const int room = std::min(options_.max_tokens, sequence.room_for_drafts());
  const int in_page = round_up(sequence.goal(), kPageTokens) - sequence.goal();
  if (room <= in_page) return room;
  const bool may_cross = limits_.state_pages == 0 && limits_.tail_pages == 0;
  return may_cross && cache_.has_room(sequence.lease, 2 * sequences) ? room : in_page;
}

// Of two drafters, a step uses the one that is expected to gain more, unless the other is due for a
// trial.
void Speculator::choose_drafter() {
  Contender* best = &drafters_.front();
  if (Contender* other = &drafters_.back(); other != best) {
    const auto gain_of = [&](Contender& drafter) {
      choose_drafting(drafter, false);
      return plan_passes().gain;
    };
    if (const double gain = gain_of(*best); gain_of(*other) > gain) std::swap(best, other);
    is_second_best_ = std::ranges::any_of(candidates_, [&](const Candidate& each) {
      return each.guesses.room() > 0 && each.guesses.first_chance() < kTrialChance &&
             other->trial.wants(each.guesses.sequence());
    });
    if (is_second_best_) best = other;
  }
  choose_drafting(*best, true);
}

// Picks the candidates for which the drafter may guess better than lookup.
void Speculator::choose_drafting(Contender& drafter, bool may_try) {
  passes_ = &drafter.passes;
  trial_ = &drafter.trial;
  drafting_.clear();
  for (Candidate& candidate : candidates_) {
    Guesses& guesses = candidate.guesses;
    guesses.ask(passes_->style());
    const std::optional<int> lag = passes_->lag(guesses.sequence());
    if (!lag) trial_->abandon(guesses.sequence());
    if (!lag || guesses.room() == 0) continue;
    candidate.lag = *lag;
    const auto is_promising = [&](double chance) {
      return chance > guesses.first_chance() && is_worth_catching_up(candidate, chance);
    };
    candidate.uses_drafter = is_promising(guesses.drafter_chance());
    if (may_try && is_promising(kTrialChance) && trial_->wants(guesses.sequence())) {
      on_trial_ = &candidate;
    }
    if (candidate.uses_drafter || on_trial_ == &candidate) drafting_.push_back(&candidate);
  }
  assign_lanes();
}

// Sorts `drafting_` by lag, the least first, and cuts it down to the drafter's lanes. If there are
// too few, each user's first sequence gets one, then each user's second, and so on, scaled by
// weight.
void Speculator::assign_lanes() {
  const auto by_lag = [](const Candidate* candidate) {
    return std::pair(candidate->lag, candidate);
  };
  std::ranges::sort(drafting_, {}, by_lag);
  if (std::ssize(drafting_) <= passes_->limits().lanes) return;
  for (auto each = drafting_.begin(); each != drafting_.end(); ++each) {
    const int user = limiter_.user_of(place_of(*each));
    const auto ahead = std::count_if(drafting_.begin(), each, [&](const Candidate* other) {
      return limiter_.user_of(place_of(other)) == user;
    });
    (*each)->turn = static_cast<double>(ahead) / limiter_.users()[user].weight;
  }
  std::ranges::sort(drafting_, {},
                    [&](const Candidate* each) { return std::pair(each->turn, by_lag(each)); });
  for (; std::ssize(drafting_) > passes_->limits().lanes; drafting_.pop_back()) {
    drafting_.back()->uses_drafter = false;
    if (drafting_.back() == on_trial_) on_trial_ = nullptr;
  }
  std::ranges::sort(drafting_, {}, by_lag);
}

// Whether a guess with this chance of being right pays for one step's part of the catching up.
bool Speculator::is_worth_catching_up(const Candidate& candidate, double chance) const {
  const Sequence& sequence = candidate.guesses.sequence();
  const int rows = std::min(candidate.lag, amortized_rows(sequence, candidate.lag));
  if (rows == 0 || options_.min_tokens > 0) return true;
  StepWork work;
  passes_->add_work(work, sequence, rows);
  return tokens_per_step_ * passes_->seconds(work) / plain_seconds_ < chance;
}

// This looks several passes ahead, since kernels may work on whole tiles of rows, and then several
// guesses can pay where one would not. It leaves the best plan's rows in `row_allocator_`.
Speculator::PassPlan Speculator::plan_passes() {
  StepWork first;
  StepWork deeper;
  for (const Candidate* candidate : drafting_) {
    if (!candidate->uses_drafter) continue;
    const Sequence& sequence = candidate->guesses.sequence();
    const int rows =
        std::min(candidate->lag, kRoutineLag + amortized_rows(sequence, candidate->lag));
    passes_->add_work(first, sequence, depth_ == 0 ? rows : 1);
    passes_->add_work(deeper, sequence, 1);
  }
  const auto gain_of = [&](int passes) {
    const double seconds =
        passes == 0 ? 0 : passes_->seconds(first) + (passes - 1) * passes_->seconds(deeper);
    return net_gain(passes, seconds, &DraftCost::expected);
  };
  int best = depth_ < options_.min_tokens ? 1 : 0;
  const double gain_without = gain_of(best);
  double best_gain = gain_without;
  const int most = passes_->limits().block_tokens > 1 ? 1 : kLookaheadPasses;
  for (int passes = best + 1; passes <= most && first.rows > 0; ++passes) {
    if (const double gain = gain_of(passes); gain > best_gain) {
      best = passes;
      best_gain = gain;
    }
  }

  gain_of(best);
  return {best, best_gain, gain_without, best > 0 ? passes_->seconds(first) : 0};
}

// Keeps only the candidates whose next guess would get a row.
void Speculator::drop_unprofitable() {
  const PassPlan plan = plan_passes();
  gains_clearly_ = depth_ == 0 && plan.passes > 0 &&
                   plan.gain - plan.gain_without > kClearGain * tokens_per_step_;
  expected_pass_seconds_ = plan.first_seconds;
  for (Candidate* candidate : drafting_) {
    const int granted = row_allocator_.granted(place_of(candidate));
    candidate->uses_drafter =
        candidate->uses_drafter && plan.passes > 0 && granted > candidate->guesses.from_drafter();
  }
  // A candidate on trial is in the pass in any case. If it has earned its place, the trial is over.
  if (on_trial_ != nullptr && std::exchange(on_trial_->uses_drafter, true) && !is_second_best_) {
    trial_->end_as_useful(std::exchange(on_trial_, nullptr)->guesses.sequence());
  }
  prune_drafting();
}

// Allocates the step's rows as if the drafter made `passes` more passes, which took `seconds` in
// all. Returns the tokens expected of the drafts, less those that their rows and those passes cost.
double Speculator::net_gain(int passes, double seconds, double DraftCost::*estimate) {
  const auto sequences = static_cast<int>(candidates_.size());
  row_allocator_.begin(sequences);
  for (int i = 0; i < sequences; ++i) {
    const Guesses& guesses = candidates_[i].guesses;
    const bool uses_drafter = passes > 0 && candidates_[i].uses_drafter;
    const int made =
        uses_drafter ? guesses.from_drafter() : static_cast<int>(guesses.chances().size());
    const int to_come = uses_drafter ? passes * passes_->limits().block_tokens : 0;
    const double drafter_chance = uses_drafter ? guesses.drafter_chance() : 0;
    double chance = 1;
    for (int draft = 0; draft < std::min(guesses.room(), made + to_come); ++draft) {
      chance = draft < made ? guesses.chances()[draft] : chance * drafter_chance;
      row_allocator_.offer(i, chance, draft < options_.min_tokens);
    }
  }
  const double gain =
      row_allocator_.allocate({.limiter = limiter_,
                               .costs = costs_,
                               .estimate = estimate,
                               .tokens_per_step = tokens_per_step_,
                               .longest = 1 + (spare_seconds() - seconds) / plain_seconds_,
                               .passes = (pass_seconds_ + seconds) / plain_seconds_,
                               .most_drafts = limits_.step_tokens - sequences,
                               .most_rows = limits_.verified_rows});
  return gain - tokens_per_step_ * seconds / plain_seconds_;
}

// The first pass reads the known tokens. If they do not all fit in its time, it yields no guess for
// that sequence, and a later step's pass reads on.
void Speculator::add_first_pass() {
  double seconds = kCatchUpShare * spare_seconds();
  if (is_busy_ && !gains_clearly_)
    seconds = std::min(seconds, waste_.catch_up_steps() * plain_seconds_);
  if (limiter_.is_shared()) {
    seconds = std::min(seconds,
                       std::max(expected_pass_seconds_, limiter_.spare_steps() * plain_seconds_));
  }
  passes_->begin(seconds, options_.min_tokens > 0 ? kRequiredPassRows : 1);
  int lane = 0;
  for (Candidate* candidate : drafting_) {
    candidate->lane = lane++;
    const auto [rows, guesses] = passes_->add_known(candidate->guesses.sequence(), candidate->lane,
                                                    candidate->guesses.room());
    candidate->uses_drafter = guesses;
    if (!guesses && rows <= 1) trial_->abandon(candidate->guesses.sequence());
  }
  prune_drafting();
}

void Speculator::add_deeper_pass() {
  passes_->begin(0, 0);
  for (Candidate* candidate : drafting_) {
    candidate->uses_drafter = passes_->add_draft(candidate->guesses.sequence(), candidate->lane);
    candidate->guesses_read += candidate->uses_drafter ? 1 : 0;
  }
  prune_drafting();
}

// What the limit on the step's time leaves beyond a plain step and the passes so far.
double Speculator::spare_seconds() const {
  const double limit = std::min(step_limit_seconds(plain_seconds_), turn_seconds_);
  return kStepLimitShare * limit - plain_seconds_ - pass_seconds_;
}

}  // namespace ternd
