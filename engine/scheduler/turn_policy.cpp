#include "engine/scheduler/turn_policy.h"

#include <algorithm>
#include <utility>

#include "engine/interface/scheduling_constants.h"

namespace ternd {
namespace {

// A round is aimed at this share of its limit, since plain steps are noisy too.
constexpr double kAimedRoundShare = 0.9;

// Steps out of turn raise a model's debt to no more than this many times the limit on a step.
// Otherwise a stream of little weight would owe for as long as it had run.
constexpr double kMostDebtOutOfTurn = 2;

}  // namespace

// A new model wins a tie, as does any other that has long been idle.
void TurnPolicy::add(ModelScheduler& model) {
  entries_.push_back({.model = &model, .waited = kUnlimitedTurn});
}

void TurnPolicy::remove(const ModelScheduler& model) {
  std::erase_if(entries_, [&](const Entry& entry) { return entry.model == &model; });
}

Turn TurnPolicy::next() {
  busy_.clear();
  for (Entry& entry : entries_) {
    if (entry.model->has_work()) busy_.push_back(&entry);
  }
  const int out_of_turn = std::exchange(steps_out_of_turn_, 0);
  if (busy_.empty()) {
    for (Entry& entry : entries_) entry.debt = 0;
    return {};
  }
  divide_weights();
  chosen_ = &settle_debts();
  if (busy_.size() == 1) return {.model = chosen_->model};
  measure_round();
  if (streaming_.empty()) return {.model = chosen_->model};

  // Once every stream has had a step, and the chosen model is next, more of them cannot make room.
  const bool has_most_room = out_of_turn >= std::ssize(streaming_) &&
                             (!chosen_->needs.has_streams || chosen_ == streaming_.front());
  const double slack = slack_for(*chosen_);
  const double least = least_turn(*chosen_);
  if (slack >= least || has_most_room) {
    return {.model = chosen_->model, .seconds = std::max(slack, least)};
  }
  steps_out_of_turn_ = out_of_turn + 1;
  chosen_ = streaming_.front();
  return {.model = chosen_->model, .seconds = 0};
}

void TurnPolicy::record(double seconds) {
  for (Entry& entry : entries_) entry.waited += seconds;
  chosen_->waited = 0;
  const double most = steps_out_of_turn_ > 0 ? kMostDebtOutOfTurn * step_limit_ : kUnlimitedTurn;
  chosen_->debt = std::max(chosen_->debt, std::min(chosen_->debt + seconds, most));
}

void TurnPolicy::divide_weights() {
  for (Entry* entry : busy_) {
    double sum = 0;
    for (auto& [name, tenant] : entry->model->fair_share().tenants()) {
      if (!tenant->has_work()) continue;
      int models = 1;
      for (const Entry* other : busy_) {
        if (other != entry && other->model->fair_share().has_work_of(name)) ++models;
      }
      tenant->weight = tenant->full_weight / models;
      sum += tenant->weight;
    }
    if (sum > 0) entry->weight = sum;  // a model may have only copies to make, for no tenant
  }
}

// Returns the busy model that owes least for its weight, and forgives all models that much. So an
// idle model pays off its debt as the others run, but saves up no credit.
TurnPolicy::Entry& TurnPolicy::settle_debts() {
  Entry& least = **std::ranges::min_element(busy_, {}, [](const Entry* entry) {
    return std::pair(entry->debt / entry->weight, -entry->waited);
  });
  const double forgiven = least.debt / least.weight;
  for (Entry& entry : entries_) entry.debt = std::max(0.0, entry.debt - forgiven * entry.weight);
  least.debt = 0;
  return least;
}

// In a round, each model with streams has a step. A round is as long as a step may be, unless those
// steps would then leave too little for prompts.
void TurnPolicy::measure_round() {
  streaming_.clear();
  double slowest = 0;
  double plain_round = 0;
  for (Entry* entry : busy_) {
    entry->needs = entry->model->needs();
    slowest = std::max(slowest, entry->needs.plain_seconds);
    if (!entry->needs.has_streams) continue;
    streaming_.push_back(entry);
    plain_round += entry->needs.plain_seconds;
  }
  std::ranges::sort(streaming_, {},
                    [](const Entry* entry) { return std::pair(-entry->waited, entry); });
  step_limit_ = step_limit_seconds(slowest);
  round_seconds_ = kAimedRoundShare * std::max(step_limit_, kFairMixedPlainSteps * plain_round);
}

// The longest step after which all streams, in order, still get their tokens in time. A model's own
// streams do not limit its drafts, which are for their benefit.
double TurnPolicy::slack_for(const Entry& entry) const {
  double slack = step_limit_;
  double steps_to_come = 0;
  for (const Entry* stream : streaming_) {
    if (stream == &entry) {
      if (entry.needs.has_prompts) slack = std::min(slack, round_seconds_ - stream->waited);
      continue;
    }
    if (stream->needs.plain_seconds == 0) return 0;  // its step must be timed first
    steps_to_come += stream->needs.plain_seconds;
    slack = std::min(slack, round_seconds_ - stream->waited - steps_to_come);
  }
  return slack;
}

// A shorter turn would overrun, or would spend most of its time on reading the weights.
double TurnPolicy::least_turn(const Entry& entry) const {
  const StepNeeds& needs = entry.needs;
  const double for_streams = needs.has_streams ? needs.plain_seconds : 0;
  const double for_prompts = needs.has_prompts ? kLeastTurnShare * step_limit_ : 0;
  return std::max({for_streams + for_prompts, needs.layer_seconds, kShortestStepSeconds});
}

}  // namespace ternd
