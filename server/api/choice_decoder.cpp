#include "server/api/choice_decoder.h"

#include <utility>

namespace ternd::api {
namespace {

// A stream encodes each event in one go, on the network thread.
constexpr size_t kScoresPerEvent = 64;

}  // namespace

ChoiceDecoder::ChoiceDecoder(int index, const Prompt& prompt, const CompletionRequest& request,
                             const Tokenizer& tokenizer)
    : index_(index),
      prompt_(&prompt),
      echo_is_due_(request.echo),
      reports_tokens_(request.top_logprobs.has_value()),
      text_(tokenizer, request.stops) {}

void ChoiceDecoder::push(const GenerationUpdate& update, std::vector<Event>& events) {
  if (std::exchange(echo_is_due_, false)) echo_prompt(events);
  push_prompt_scores(update.prompt_scores, events);
  for (const SampledToken& sample : update.tokens) {
    push_token(sample, events);
    if (text_.stopped()) return end(Finish::kStopString, events);
  }
  if (update.finish == FinishReason::kEndToken) end(Finish::kEndToken, events);
  if (update.finish == FinishReason::kLength) end(Finish::kLength, events);
}

void ChoiceDecoder::echo_prompt(std::vector<Event>& events) {
  Event event{.choice = index_, .text = prompt_->text};
  if (reports_tokens_) {
    event.tokens.push_back({.sample = {.token = prompt_->tokens.front()}, .has_logprob = false});
  }
  events.push_back(std::move(event));
}

void ChoiceDecoder::push_prompt_scores(std::span<const SampledToken> scores,
                                       std::vector<Event>& events) {
  for (size_t i = 0; i < scores.size(); ++i) {
    if (i % kScoresPerEvent == 0) events.push_back({.choice = index_});
    events.back().tokens.push_back(
        {.sample = scores[i], .offset = prompt_->offsets[++scored_tokens_]});
  }
}

void ChoiceDecoder::push_token(const SampledToken& sample, std::vector<Event>& events) {
  ++generated_tokens_;
  Event event{.choice = index_};
  if (reports_tokens_) {
    const size_t start = prompt_->offsets.empty() ? 0 : prompt_->offsets.back();
    event.tokens.push_back({.sample = sample, .offset = start + text_.offset_of(sample.token)});
  }
  event.text = text_.push(sample.token);
  if (reports_tokens_ || !event.text.empty()) events.push_back(std::move(event));
}

void ChoiceDecoder::end(Finish finish, std::vector<Event>& events) {
  finish_ = finish;
  if (std::string held = text_.finish(); !held.empty()) {
    events.push_back({.choice = index_, .text = std::move(held)});
  }
  events.push_back({.choice = index_, .finish = finish});
}

}  // namespace ternd::api
