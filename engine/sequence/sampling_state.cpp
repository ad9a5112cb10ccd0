#include "engine/sequence/sampling_state.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "engine/sequence/dry_penalty.h"

namespace ternd {
namespace {

int repeat_window(const SamplingParams& params) {
  if (params.repeat_penalty == 1) return 0;
  return params.repeat_last_n < 0 ? std::numeric_limits<int>::max() : params.repeat_last_n;
}

}  // namespace

SamplingState::SamplingState(const SamplingParams& params, std::span<const Token> prompt,
                             int max_tokens)
    : params_(params),
      length_(static_cast<Position>(prompt.size())),
      window_(repeat_window(params)),
      tokens_(prompt) {
  const size_t most = params.logit_bias.size() + std::min(window_, length_ + max_tokens) +
                      (counts_generated() ? max_tokens : 0) + 1;
  adjustments_.reserve(most);
  tallies_.reserve(most);

  // The changes are sorted by token, so that each is appended to the list and nothing is shifted.
  std::vector<std::pair<Token, Tally>> changes;
  for (const auto& [token, bias] : params.logit_bias) changes.push_back({token, {.bias = bias}});
  for (const Token token : prompt.last(std::min(window_, length_))) {
    changes.push_back({token, {.recent = 1}});
  }
  std::stable_sort(changes.begin(), changes.end(),
                   [](const auto& a, const auto& b) { return a.first < b.first; });
  for (const auto& [token, change] : changes) add(token, change);
}

void SamplingState::append(std::span<const Token> tokens) {
  length_ = static_cast<Position>(tokens.size());
  count_last(tokens, 1);
  tokens_ = tokens;
  is_dry_known_ = false;
}

void SamplingState::retract(std::span<const Token> tokens) {
  count_last(tokens, -1);
  --length_;
  tokens_ = tokens.first(length_);
  is_dry_known_ = false;
}

SampleRequest SamplingState::request() const {
  return {.temperature = params_.temperature,
          .top_k = params_.top_k,
          .top_p = params_.top_p,
          .min_p = params_.min_p,
          .rare = params_.rare,
          .seed = params_.seed,
          .position = length_,
          .adjustments = params_.dry.multiplier != 0 ? adjustments_with_dry() : adjustments_,
          .reports_after_sampling = params_.reports_after_sampling};
}

std::span<const LogitAdjustment> SamplingState::adjustments_with_dry() const {
  if (std::exchange(is_dry_known_, true)) return with_dry_;
  with_dry_.clear();
  auto other = adjustments_.begin();
  for (LogitAdjustment change : dry_penalties(params_.dry, tokens_)) {
    while (other != adjustments_.end() && other->token < change.token)
      with_dry_.push_back(*other++);
    if (other != adjustments_.end() && other->token == change.token) {
      change = {change.token, other->repeat_penalty, other->offset + change.offset};
      ++other;
    }
    with_dry_.push_back(change);
  }
  with_dry_.insert(with_dry_.end(), other, adjustments_.end());
  return with_dry_;
}

bool SamplingState::counts_generated() const {
  return params_.presence_penalty != 0 || params_.frequency_penalty != 0;
}

void SamplingState::count_last(std::span<const Token> tokens, int times) {
  if (counts_generated()) add(tokens.back(), {.generated = times});
  if (window_ == 0) return;
  if (length_ > window_) add(tokens[length_ - window_ - 1], {.recent = -times});
  add(tokens.back(), {.recent = times});
}

void SamplingState::add(Token token, const Tally& change) {
  auto adjustment = std::partition_point(
      adjustments_.begin(), adjustments_.end(),
      [token](const LogitAdjustment& candidate) { return candidate.token < token; });
  auto tally = tallies_.begin() + (adjustment - adjustments_.begin());
  if (adjustment == adjustments_.end() || adjustment->token != token) {
    adjustment = adjustments_.insert(adjustment, {.token = token});
    tally = tallies_.insert(tally, Tally{});
  }

  tally->bias += change.bias;
  tally->recent += change.recent;
  tally->generated += change.generated;
  if (tally->bias == 0 && tally->recent == 0 && tally->generated == 0) {
    adjustments_.erase(adjustment);
    tallies_.erase(tally);
    return;
  }
  adjustment->repeat_penalty = tally->recent > 0 ? params_.repeat_penalty : 1;
  adjustment->offset = tally->bias;
  if (tally->generated > 0) {
    adjustment->offset -=
        params_.presence_penalty + params_.frequency_penalty * static_cast<float>(tally->generated);
  }
}

}  // namespace ternd
