#include "engine/speculation/speculator.h"

#include <algorithm>
#include <bit>

#include "engine/sequence/step_budget.h"
#include "kernels/check.h"

namespace ternd {
namespace {

// A step and its passes are aimed at no more than this share of the promised pause.
constexpr double kPauseShare = 0.8;
constexpr double kCatchUpShare = 0.7;  // of the time that this leaves beside a plain step
constexpr int kRequiredPassRows = 32;  // with a minimum draft length, whatever they cost

constexpr int kExactBatchSizes = 8;
constexpr int kShallowTokens = 1024;
constexpr int kMostPricedDrafts = 128;
constexpr double kPriceMemory = 0.9;
constexpr double kLongestCountedStep = 4;     // in plain steps; a longer one has stalled
constexpr double kLongestCountedPasses = 10;  // likewise

constexpr int kLookaheadPasses = 8;
constexpr double kProbedChance = 0.5;  // what a probe supposes of the model

// The drafter reads a few tokens before each guess. Any more are an investment in the rest of the
// reply, which is taken to be as long as what has been generated, and at least this long.
constexpr int kRoutineLag = 4;
constexpr int kExpectedTokens = 256;
constexpr int kExpectedTokensPerStep = 2;

int invested_rows(const Sequence& sequence, int lag) {
  const int tokens =
      std::min(sequence.tokens_left(), std::max(kExpectedTokens, sequence.generated()));
  return std::max(0, lag - kRoutineLag) * kExpectedTokensPerStep / tokens;
}

int bits_in(int64_t value) {
  return static_cast<int>(std::bit_width(static_cast<uint64_t>(value)));
}

}  // namespace

Speculator::Speculator(const RunnerLimits& limits, const SpeculationOptions& options,
                       const Drafter* drafter, Cache& cache)
    : limits_(limits), options_(options), cache_(cache) {
  TERND_CHECK(0 <= options.min_tokens && options.min_tokens <= options.max_tokens &&
              options.max_tokens <= kMaxDraftTokens);
  if (limits.verified_rows == 0 || options.max_tokens == 0) {
    options_.lookup = false;
  } else if (drafter != nullptr) {
    passes_.emplace(drafter->limits(), cache);
  }
}

void Speculator::begin(std::span<Sequence* const> running, double now) {
  if (passes_) passes_->set_time(now);
  candidates_.clear();
  askers_.clear();
  probed_ = nullptr;
  verify_cost_ = nullptr;
  depth_ = drafts_ = 0;
  pass_seconds_ = 0;
  if (options_.lookup) {
    for (Sequence* sequence : running) follow_text(*sequence, acceptance_);
  }
  const auto is_decoding = [](const Sequence* sequence) { return sequence->is_decoding(); };
  if (running.empty() || !std::all_of(running.begin(), running.end(), is_decoding)) return;
  if (!options_.lookup && !passes_) return;

  verify_cost_ = &cost_of(running);
  if (!verify_cost_->has_baseline(steps_) && !is_fixed()) return;
  const auto sequences = static_cast<int>(running.size());
  verify_cost_->estimate(sequences, steps_, costs_);
  plain_seconds_ = std::max(kShortestStepSeconds, verify_cost_->plain_seconds());
  price_ = sequences * std::max(1.0, recent_tokens_ / recent_time_);

  for (Sequence* sequence : running) {
    candidates_.push_back({Guesses(*sequence, room_for(*sequence, sequences), acceptance_)});
  }
  ration_.begin(running);
  // What lookup offers now, it will go on offering, so that raises the price at once.
  appraise(0, 0, &DraftCost::likely);
  price_ = std::max(price_, row_allocator_.speed());
  if (passes_) find_askers();
}

const DraftPlan* Speculator::plan_pass() {
  if (askers_.empty()) return nullptr;
  narrow_askers();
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
  if (probed_ != nullptr) trial_.on_pass(seconds, probed_->asks_model);
  probed_ = nullptr;

  const int block = passes_->limits().block_tokens;
  TERND_CHECK(std::ssize(guesses) == block * std::ssize(askers_));
  for (Candidate* candidate : askers_) {
    const auto add = [&](const DraftToken& guess) { return candidate->guesses.add(guess); };
    candidate->asks_model =
        std::all_of(guesses.begin(), guesses.begin() + block, add) && block == 1;
    guesses = guesses.subspan(block);
  }
  std::erase_if(askers_, [](const Candidate* candidate) { return !candidate->asks_model; });
  ++depth_;
}

void Speculator::propose() {
  if (candidates_.empty()) return;
  appraise(0, 0, &DraftCost::hoped);
  for (int i = 0; i < std::ssize(candidates_); ++i) {
    Sequence& sequence = candidates_[i].guesses.sequence();
    candidates_[i].guesses.propose(row_allocator_.won(i));
    if (!cache_.grow(sequence.lease, sequence.goal() + sequence.drafts())) sequence.keep_drafts(0);
    drafts_ += sequence.drafts();
  }
}

void Speculator::observe(double seconds) {
  ++steps_;
  trial_.on_step(seconds);
  if (verify_cost_ != nullptr) {
    verify_cost_->observe(drafts_, std::max(seconds, kShortestStepSeconds), steps_);
  }
  if (candidates_.empty()) return;
  const double verified =
      drafts_ == 0 ? 1 : std::min(kLongestCountedStep, seconds / plain_seconds_);
  double tokens = 0;
  for (Candidate& candidate : candidates_) {
    ration_.settle(candidate.guesses.sequence(), candidate.guesses.gained(),
                   verified + std::min(kLongestCountedPasses, pass_seconds_ / plain_seconds_));
    tokens += candidate.guesses.gained();
    const int right = candidate.guesses.score();
    if (passes_)
      passes_->confirm(candidate.guesses.sequence(), std::min(right, candidate.guesses_read));
  }
  const double time = std::min(kLongestCountedStep, (seconds + pass_seconds_) / plain_seconds_);
  tokens /= static_cast<double>(candidates_.size());
  recent_tokens_ = kPriceMemory * recent_tokens_ + (1 - kPriceMemory) * tokens;
  recent_time_ = kPriceMemory * recent_time_ + (1 - kPriceMemory) * time;
}

void Speculator::release(Sequence& sequence) {
  trial_.abandon(sequence);
  if (passes_) passes_->release(sequence);
}

bool Speculator::audit(std::span<Sequence* const> running) const {
  return !passes_ || passes_->audit(running);
}

// Larger batches, and mean depths, go by powers of two.
VerifyCost& Speculator::cost_of(std::span<Sequence* const> batch) {
  const auto size = static_cast<int>(batch.size());
  int64_t tokens = 0;
  for (const Sequence* sequence : batch) tokens += sequence->computed();
  const std::pair key{size <= kExactBatchSizes ? size : kExactBatchSizes + bits_in(size - 1),
                      bits_in(tokens / size / kShallowTokens)};
  return verify_costs_.try_emplace(key, std::min(kMostPricedDrafts, limits_.verified_rows))
      .first->second;
}

// Drafts may take a new page for each sequence only if that leaves as many for the next step.
int Speculator::room_for(const Sequence& sequence, int sequences) const {
  const int room = std::min(options_.max_tokens, sequence.room_for_drafts());
  const int in_page = round_up(sequence.goal(), kPageTokens) - sequence.goal();
  if (room <= in_page) return room;
  const bool may_cross = limits_.state_pages == 0 && limits_.tail_pages == 0;
  return may_cross && cache_.has_room(sequence.lease, 2 * sequences) ? room : in_page;
}

// Those for whom the model may do better than their own text.
void Speculator::find_askers() {
  for (Candidate& candidate : candidates_) {
    const Guesses& guesses = candidate.guesses;
    const std::optional<int> lag = passes_->lag(guesses.sequence());
    if (!lag) trial_.abandon(guesses.sequence());
    if (!lag || guesses.room() == 0) continue;
    candidate.lag = *lag;
    const double rival = guesses.chances().empty() ? 0 : guesses.chances().front();
    const auto is_promising = [&](double chance) {
      return chance > rival && is_worth_catching_up(candidate, chance);
    };
    candidate.asks_model = is_promising(guesses.model_chance());
    if (is_promising(kProbedChance) && trial_.wants(guesses.sequence())) probed_ = &candidate;
    if (candidate.asks_model || probed_ == &candidate) askers_.push_back(&candidate);
  }
  deal_lanes();
}

// Where there are too few, the parties take turns. Each party's least behind go first, and so do
// the least behind of all who get one.
void Speculator::deal_lanes() {
  const auto by_lag = [](const Candidate* candidate) {
    return std::pair(candidate->lag, candidate);
  };
  std::ranges::sort(askers_, {}, by_lag);
  if (std::ssize(askers_) <= passes_->limits().lanes) return;
  for (auto asker = askers_.begin(); asker != askers_.end(); ++asker) {
    const int party = ration_.party_of(place_of(*asker));
    const auto ahead = std::count_if(askers_.begin(), asker, [&](const Candidate* other) {
      return ration_.party_of(place_of(other)) == party;
    });
    (*asker)->turn = static_cast<double>(ahead) / ration_.parties()[party].weight;
  }
  std::ranges::sort(askers_, {},
                    [&](const Candidate* each) { return std::pair(each->turn, by_lag(each)); });
  for (; std::ssize(askers_) > passes_->limits().lanes; askers_.pop_back()) {
    askers_.back()->asks_model = false;
    if (askers_.back() == probed_) probed_ = nullptr;
  }
  std::ranges::sort(askers_, {}, by_lag);
}

bool Speculator::is_worth_catching_up(const Candidate& candidate, double chance) const {
  const Sequence& sequence = candidate.guesses.sequence();
  const int rows = std::min(candidate.lag, invested_rows(sequence, candidate.lag));
  if (rows == 0 || options_.min_tokens > 0) return true;
  StepWork work;
  passes_->add_work(work, sequence, rows);
  return price_ * passes_->seconds(work) / plain_seconds_ < chance;
}

// Rows may be paid for a tile at a time, so several more passes can pay where one would not.
void Speculator::narrow_askers() {
  StepWork first;
  StepWork deeper;
  for (const Candidate* candidate : askers_) {
    if (!candidate->asks_model) continue;
    const Sequence& sequence = candidate->guesses.sequence();
    const int rows =
        std::min(candidate->lag, kRoutineLag + invested_rows(sequence, candidate->lag));
    passes_->add_work(first, sequence, depth_ == 0 ? rows : 1);
    passes_->add_work(deeper, sequence, 1);
  }
  const auto profit_of = [&](int passes) {
    const double seconds =
        passes == 0 ? 0 : passes_->seconds(first) + (passes - 1) * passes_->seconds(deeper);
    return appraise(passes, seconds, &DraftCost::likely);
  };
  int best = depth_ < options_.min_tokens ? 1 : 0;
  double best_profit = profit_of(best);
  const int most = passes_->limits().block_tokens > 1 ? 1 : kLookaheadPasses;
  for (int passes = best + 1; passes <= most && first.rows > 0; ++passes) {
    if (const double profit = profit_of(passes); profit > best_profit) {
      best = passes;
      best_profit = profit;
    }
  }

  profit_of(best);
  priced_pass_seconds_ = best > 0 ? passes_->seconds(first) : 0;
  for (Candidate* candidate : askers_) {
    const int won = row_allocator_.won(place_of(candidate));
    candidate->asks_model =
        candidate->asks_model && best > 0 && won > candidate->guesses.from_model();
  }
  if (probed_ != nullptr && std::exchange(probed_->asks_model, true)) {
    trial_.end_as_useful(std::exchange(probed_, nullptr)->guesses.sequence());
  }
  std::erase_if(askers_, [](const Candidate* candidate) { return !candidate->asks_model; });
}

// The profit of the step if the askers had `passes` more, which took `seconds`.
double Speculator::appraise(int passes, double seconds, double DraftCost::*estimate) {
  const auto sequences = static_cast<int>(candidates_.size());
  row_allocator_.begin(sequences);
  for (int i = 0; i < sequences; ++i) {
    const Guesses& guesses = candidates_[i].guesses;
    const bool asks = passes > 0 && candidates_[i].asks_model;
    const int made = asks ? guesses.from_model() : static_cast<int>(guesses.chances().size());
    const int to_come = asks ? passes * passes_->limits().block_tokens : 0;
    const double model_chance = asks ? guesses.model_chance() : 0;
    double chance = 1;
    for (int draft = 0; draft < std::min(guesses.room(), made + to_come); ++draft) {
      chance = draft < made ? guesses.chances()[draft] : chance * model_chance;
      row_allocator_.bid(i, chance, draft < options_.min_tokens);
    }
  }
  const double profit =
      row_allocator_.close({.ration = ration_,
                            .costs = costs_,
                            .estimate = estimate,
                            .price = price_,
                            .longest = 1 + (spare_seconds() - seconds) / plain_seconds_,
                            .passes = (pass_seconds_ + seconds) / plain_seconds_,
                            .most_drafts = limits_.step_tokens - sequences,
                            .most_rows = limits_.verified_rows});
  return profit - price_ * seconds / plain_seconds_;
}

void Speculator::add_first_pass() {
  double seconds = kCatchUpShare * spare_seconds();
  if (ration_.is_shared()) {
    seconds =
        std::min(seconds, std::max(priced_pass_seconds_, ration_.spare_steps() * plain_seconds_));
  }
  passes_->begin(seconds, options_.min_tokens > 0 ? kRequiredPassRows : 1);
  int lane = 0;
  for (Candidate* candidate : askers_) {
    candidate->lane = lane++;
    const auto [rows, guesses] = passes_->add_known(candidate->guesses.sequence(), candidate->lane);
    candidate->asks_model = guesses;
    if (!guesses && rows <= 1) trial_.abandon(candidate->guesses.sequence());
  }
  std::erase_if(askers_, [](const Candidate* candidate) { return !candidate->asks_model; });
}

void Speculator::add_deeper_pass() {
  passes_->begin(0, 0);
  for (Candidate* candidate : askers_) {
    candidate->asks_model = passes_->add_draft(candidate->guesses.sequence(), candidate->lane);
    candidate->guesses_read += candidate->asks_model ? 1 : 0;
  }
  std::erase_if(askers_, [](const Candidate* candidate) { return !candidate->asks_model; });
}

// What the promised pause still leaves beside a plain step.
double Speculator::spare_seconds() const {
  return kPauseShare * promised_pause_seconds(plain_seconds_) - plain_seconds_ - pass_seconds_;
}

}  // namespace ternd
