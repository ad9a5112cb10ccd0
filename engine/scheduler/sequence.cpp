#include "engine/scheduler/sequence.h"

#include <algorithm>
#include <utility>

#include "engine/error.h"

namespace ternd {
namespace {

GenerationRequest checked(GenerationRequest request, const RunnerLimits& limits) {
  const auto length = std::ssize(request.prompt);
  if (length == 0) fail("the prompt is empty");
  if (length > limits.context) {
    fail("the prompt has {} tokens, but the context holds {}", length, limits.context);
  }
  const auto check_token = [&](Token token, const char* place) {
    if (token < 0 || token >= limits.vocabulary) {
      fail("{} holds the token {}, but the vocabulary has {}", place, token, limits.vocabulary);
    }
  };
  for (const Token token : request.prompt) check_token(token, "the prompt");
  for (const auto& [token, bias] : request.sampling.logit_bias) check_token(token, "logit_bias");
  if (const int top = request.top_logprobs.value_or(0); top < 0 || top > kMaxTopLogprobs) {
    fail("top_logprobs is {}, but must be from 0 to {}", top, kMaxTopLogprobs);
  }
  request.max_tokens = std::clamp(request.max_tokens, 0, limits.context - static_cast<int>(length));
  return request;
}

}  // namespace

Sequence::Sequence(SequenceId id, GenerationRequest request, const RunnerLimits& limits, double now)
    : id_(id),
      request_(checked(std::move(request), limits)),
      sampling_(request_.sampling, request_.prompt, request_.max_tokens),
      arrived_at_(now) {
  const int longest = prompt_length() + request_.max_tokens;
  tokens_.reserve(longest);
  tokens_.assign(request_.prompt.begin(), request_.prompt.end());
  lease.pages.reserve(pages_for(longest));
  output.tokens.reserve(1);
  for (const Position point : request_.resume_points) keep_snapshot_at(point);
  keep_snapshot_at(prompt_length() - 1);
  if (goal() == 0) output.finish = FinishReason::kLength;
}

Position Sequence::goal() const {
  // Only the last rows of a segment can be sampled, so the row that nothing follows is left out.
  const bool only_scores = request_.score_prompt && request_.max_tokens == 0;
  return static_cast<Position>(tokens_.size()) - (only_scores ? 1 : 0);
}

std::span<const Token> Sequence::reusable_tokens() const {
  if (!request_.reuse_cache && !was_admitted()) return {};
  return tokens().first(page_start(is_scoring() ? scored_ : goal() - 1));
}

void Sequence::keep_snapshot_at(Position position) {
  const Position boundary = page_start(position);
  const auto place = std::lower_bound(kept_snapshots_.begin(), kept_snapshots_.end(), boundary);
  if (place == kept_snapshots_.end() || *place != boundary) kept_snapshots_.insert(place, boundary);
}

bool Sequence::keeps_snapshot_at(Position boundary) const {
  return std::binary_search(kept_snapshots_.begin(), kept_snapshots_.end(), boundary);
}

Position Sequence::next_kept_snapshot() const {
  const auto next = std::upper_bound(kept_snapshots_.begin(), kept_snapshots_.end(), computed());
  return next == kept_snapshots_.end() ? goal() : std::min(*next, goal());
}

Position Sequence::first_sampled_row() const {
  if (is_scoring()) return scored_;
  return request_.max_tokens > 0 ? goal() - 1 : goal();
}

SampleRequest Sequence::sample_request(Position row) const {
  if (row + 1 < prompt_length()) {
    return {.forced = tokens_[row + 1],
            .position = row + 1,
            .top_logprobs = request_.top_logprobs.value_or(0)};
  }
  SampleRequest draw = sampling_.request();
  draw.top_logprobs = request_.top_logprobs;
  return draw;
}

void Sequence::on_admitted(double now) {
  if (was_admitted()) return;
  admitted_at_ = now;
  output.stats.cached_tokens = computed();
  output.stats.queue_seconds = now - arrived_at_;
}

void Sequence::on_step(std::span<const SampledToken> results, double now) {
  GenerationStats& stats = output.stats;
  if (generated() == 0) {
    stats.prefill_seconds = now - *admitted_at_;
  } else {
    stats.decode_seconds = now - *admitted_at_ - stats.prefill_seconds;
  }
  for (const SampledToken& result : results) {
    if (is_scoring()) {
      output.prompt_scores.push_back(result);
      ++scored_;
    } else {
      append(result);
    }
  }
  if (!output.finish && generated() == request_.max_tokens &&
      (generated() > 0 || computed() == goal())) {
    output.finish = FinishReason::kLength;
  }
}

void Sequence::append(const SampledToken& sampled) {
  tokens_.push_back(sampled.token);
  sampling_.append(tokens_);
  output.tokens.push_back(sampled);
  const std::vector<Token>& ends = request_.end_tokens;
  if (std::find(ends.begin(), ends.end(), sampled.token) != ends.end()) {
    output.finish = FinishReason::kEndToken;
  }
}

}  // namespace ternd
