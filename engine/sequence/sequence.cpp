#include "engine/sequence/sequence.h"

#include <algorithm>
#include <utility>

#include "engine/base/error.h"
#include "kernels/check.h"

namespace ternd {
namespace {

void check_token(Token token, const RunnerLimits& limits, std::string_view place) {
  if (token >= 0 && token < limits.vocabulary) return;
  fail("{} holds the token {}, but the vocabulary has {}", place, token, limits.vocabulary);
}

GenerationRequest checked(GenerationRequest request, const RunnerLimits& limits) {
  if (!request.shared_prompt) {
    request.shared_prompt = std::make_shared<const std::vector<Token>>(std::move(request.prompt));
  }
  const std::vector<Token>& prompt = *request.shared_prompt;
  const auto length = std::ssize(prompt);
  check_prompt(prompt, limits, "the prompt");
  for (const auto& [token, bias] : request.sampling.logit_bias)
    check_token(token, limits, "logit_bias");
  if (const int top = request.top_logprobs.value_or(0); top < 0 || top > kMaxTopLogprobs) {
    fail("top_logprobs is {}, but must be from 0 to {}", top, kMaxTopLogprobs);
  }
  request.max_tokens = std::clamp(request.max_tokens, 0, limits.context - static_cast<int>(length));
  return request;
}

}  // namespace

void check_prompt(std::span<const Token> tokens, const RunnerLimits& limits,
                  std::string_view name) {
  if (tokens.empty()) fail("{} is empty", name);
  if (std::ssize(tokens) > limits.context) {
    fail("{} has {} tokens, but the context holds {}", name, tokens.size(), limits.context);
  }
  for (const Token token : tokens) check_token(token, limits, name);
}

Sequence::Sequence(SequenceId id, GenerationRequest request, const RunnerLimits& limits, double now)
    : id_(id),
      request_(checked(std::move(request), limits)),
      known_(prompt_length()),
      sampling_(request_.sampling, *request_.shared_prompt, request_.max_tokens),
      cursor_(request_.constraint ? request_.constraint->start() : nullptr),
      arrived_at_(now) {
  const int longest = prompt_length() + request_.max_tokens;
  tokens_.reserve(longest);  // address space only, until it is written
  lease.pages.reserve(limits.lead_pages + pages_for(longest));
  output.tokens.reserve(1);
  for (const Position point : request_.resume_points) keep_snapshot_at(point);
  keep_snapshot_at(prompt_length() - 1);
  if (goal() == 0) output.finish = FinishReason::kLength;
}

Position Sequence::goal() const {
  // Only the last rows of a segment can be sampled, so the row that nothing follows is left out.
  const bool only_scores = request_.score_prompt && request_.max_tokens == 0;
  return known_ - (only_scores ? 1 : 0);
}

std::span<const Token> Sequence::reusable_tokens() const {
  if (!request_.reuse_cache && !was_admitted()) return {};
  return tokens().first(page_start(is_scoring() ? scored_ : goal() - 1));
}

Position Sequence::next_kept_snapshot() const {
  const auto next = kept_snapshots_.upper_bound(computed());
  return next == kept_snapshots_.end() ? goal() : std::min(*next, goal());
}

Position Sequence::first_sampled_row() const {
  if (is_scoring()) return scored_;
  return request_.max_tokens > 0 ? goal() - 1 : goal();
}

SampleRequest Sequence::sample_request(Position row) const {
  if (row + 1 < prompt_length()) {
    return {.forced = tokens()[row + 1],
            .position = row + 1,
            .top_logprobs = request_.top_logprobs.value_or(0)};
  }
  SampleRequest draw = sampling_.request();
  draw.top_logprobs = request_.top_logprobs;
  draw.position = row + 1;
  if (const int draft = row + 1 - known_; draft < drafts()) {
    draw.adjustments = draft_rules_[draft].adjustments;
    draw.allowed = draft_rules_[draft].allowed;
  } else if (cursor_) {
    draw.allowed = cursor_->allowed();
  }
  return draw;
}

int Sequence::room_for_drafts() const { return std::min(kMaxDraftTokens, tokens_left() - 1); }

bool Sequence::add_draft(Token token) {
  TERND_CHECK(drafts() < room_for_drafts());
  if (is_end(token)) return false;
  const SampleRequest draw = sample_request(known_ + drafts() - 1);
  if (std::ssize(draft_rules_) == drafts()) draft_rules_.emplace_back();
  DraftRules& rules = draft_rules_[drafts()];
  rules.adjustments.assign(draw.adjustments.begin(), draw.adjustments.end());
  rules.allowed.assign(draw.allowed.begin(), draw.allowed.end());
  if (cursor_ && !cursor_->advance(token)) return false;
  push_token(token);
  return true;
}

void Sequence::keep_drafts(int count) {
  if (cursor_ && drafts() > count) cursor_->rewind(drafts() - count);
  while (drafts() > count) {
    sampling_.retract(tokens_);
    tokens_.pop_back();
  }
}

void Sequence::verify_drafts(std::span<const SampledToken> results) {
  int accepted = 0;
  while (accepted < drafts() && results[accepted].token == tokens_[known_ + accepted]) ++accepted;
  output.stats.drafted_tokens += drafts();
  output.stats.accepted_tokens += accepted;
  keep_drafts(accepted);
}

void Sequence::on_admitted(double now) {
  if (was_admitted()) return;
  admitted_at_ = now;
  output.stats.cached_tokens = computed();
  output.stats.queue_seconds = now - arrived_at_;
  note_prefill();
}

void Sequence::on_step(std::span<const SampledToken> results, double now) {
  GenerationStats& stats = output.stats;
  if (generated() == 0) {
    stats.prefill_seconds = now - *admitted_at_;
    note_prefill();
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
  stats.generated_tokens = generated();
  if (!output.finish && generated() == request_.max_tokens &&
      (generated() > 0 || computed() == goal())) {
    output.finish = FinishReason::kLength;
  }
}

bool Sequence::is_end(Token token) const {
  return std::ranges::count(request_.end_tokens, token) > 0;
}

void Sequence::push_token(Token token) {
  if (tokens_.empty()) {
    tokens_.assign(request_.shared_prompt->begin(), request_.shared_prompt->end());
  }
  tokens_.push_back(token);
  sampling_.append(tokens_);
}

void Sequence::append(const SampledToken& sampled) {
  if (drafts() == 0) {
    if (cursor_) TERND_CHECK(cursor_->advance(sampled.token));
    push_token(sampled.token);
  }
  ++known_;
  output.tokens.push_back(sampled);
  if (is_end(sampled.token)) output.finish = FinishReason::kEndToken;
}

// A pause may undo part of the prompt, but the reported count never falls.
void Sequence::note_prefill() {
  int& prefilled = output.stats.prefilled_tokens;
  prefilled = std::max(prefilled, std::min(computed(), prompt_length()));
  output.stats.prompt_progress = prefilled;
}

}  // namespace ternd
