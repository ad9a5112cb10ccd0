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

SpanMark mark_of(const MediaSpan& span) { return SpanMark(span); }

void check_media(const GenerationRequest& request, const RunnerLimits& limits) {
  if (request.score_prompt && !request.media.empty()) {
    fail("a prompt with pictures has no log-probabilities");
  }
  Position end = 0;
  for (const MediaSpan& span : request.media) {
    TERND_CHECK(span.rows > 0 && span.first >= end);
    end = span.end();
    if (limits.joins_media && span.rows > limits.step_tokens) {
      fail("a picture has {} rows, but a step holds {}", span.rows, limits.step_tokens);
    }
  }
  if (end >= std::ssize(*request.shared_prompt))
    fail("the prompt must have text after its last picture");
}

GenerationRequest checked(GenerationRequest request, const RunnerLimits& limits) {
  if (!request.shared_prompt) {
    request.shared_prompt = std::make_shared<const std::vector<Token>>(std::move(request.prompt));
  }
  const std::vector<Token>& prompt = *request.shared_prompt;
  const auto length = std::ssize(prompt);
  check_prompt(prompt, limits, "the prompt");
  check_media(request, limits);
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
      joins_media_(limits.joins_media),
      arrived_at_(now) {
  lease.media = media();
  const int longest = prompt_length() + request_.max_tokens;
  tokens_.reserve(longest);  // address space only, until it is written
  lease.pages.reserve(limits.lead_pages + pages_for(longest));
  lease.window.reserve(size_t{1} * limits.window_pages * most_window_blocks(limits));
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

Position Sequence::prefix_shared_with(const Sequence& other) const {
  const std::span<const Token> own = reusable_tokens();
  const auto parting = std::ranges::mismatch(own, other.tokens().first(other.goal())).in1;
  auto shared = static_cast<Position>(parting - own.begin());
  const auto spans = std::ranges::mismatch(media(), other.media(), {}, mark_of, mark_of);
  if (spans.in1 != media().end()) shared = std::min(shared, spans.in1->first);
  if (spans.in2 != other.media().end()) shared = std::min(shared, spans.in2->first);
  return boundary_at(shared);
}

bool Sequence::keeps_snapshot_at(Position boundary) const {
  const auto found = snapshots_.find(boundary);
  return found != snapshots_.end() && found->second == Keep::kInPool;
}

Position Sequence::next_snapshot(Position limit) const {
  const auto next = snapshots_.upper_bound(computed());
  return next == snapshots_.end() ? limit : std::min(next->first, limit);
}

const MediaSpan* Sequence::next_span() const {
  const std::span<const MediaSpan> rest = spans_from(media(), computed());
  return rest.empty() ? nullptr : &rest.front();
}

bool Sequence::has_picture_work() const {
  return picture.job || (joins_media_ && picture.rows && computed() == picture.span->first);
}

Position Sequence::end_of_ready_rows() const {
  std::span<const MediaSpan> rest = spans_from(media(), computed());
  if (picture.rows && !joins_media_) rest = rest.subspan(1);
  return rest.empty() ? goal() : rest.front().first;
}

Segment Sequence::segment(const Cache& cache, Position end) const {
  return {.first = computed(),
          .tokens = tokens_and_drafts().subspan(computed(), end - computed()),
          .pages = cache.page_table(lease, end),
          .state = lease.state,
          .tail = lease.tail,
          .window = lease.window,
          .first_window_page = lease.first_window_page,
          .media = media()};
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
