#include "server/api/choice_decoder.h"

#include <utility>

#include "server/http/random_id.h"

namespace ternd::api {
namespace {

// A stream encodes each event in one go, on the network thread.
constexpr size_t kScoresPerEvent = 64;

std::string new_call_id() {
  constexpr std::string_view kDigits =
      "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
  std::string id(kCallIdLength, '0');
  for (char& digit : id) digit = kDigits[http::random_bits() % kDigits.size()];
  return id;
}

}  // namespace

ChoiceDecoder::ChoiceDecoder(int index, const Prompt& prompt, const CompletionRequest& request,
                             const Tokenizer& tokenizer)
    : index_(index),
      prompt_(&prompt),
      echo_is_due_(request.echo),
      reports_tokens_(request.reports_tokens || request.top_logprobs),
      text_(tokenizer, reply_markup(prompt.format)),
      stops_(request.stops, prompt.format),
      lines_(request.line_limits),
      parser_(prompt.format, request.rules, prompt.tools) {}

void ChoiceDecoder::push(const GenerationUpdate& update, std::vector<Event>& events) {
  if (std::exchange(echo_is_due_, false)) echo_prompt(events);
  push_prompt_scores(update.prompt_scores, events);
  decode_seconds_ = update.stats.decode_seconds;
  for (const SampledToken& sample : update.tokens) {
    push_token(sample, events);
    if (lines_.has_cut()) return end(Finish::kLength, events);
    if (parser_.ended()) return end(Finish::kToolCalls, events);
    if (stops_.stopped()) return end(Finish::kStopString, events);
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
  const size_t offset = reports_tokens_ ? text_.offset_of(sample.token) : 0;
  const size_t first_event = events.size();
  const bool was_reasoning = parser_.is_reasoning();
  push_pieces(parser_.push(lines_.push(stops_.push(text_.push(sample.token)), decode_seconds_)),
              events);
  if (was_reasoning || parser_.is_reasoning()) reasoning_tokens_ = generated_tokens_;
  if (!reports_tokens_) return;
  if (events.size() == first_event) events.push_back({.choice = index_});
  const size_t start = prompt_->offsets.empty() ? 0 : prompt_->offsets.back();
  events[first_event].tokens.push_back({.sample = sample, .offset = start + offset});
}

void ChoiceDecoder::push_pieces(std::vector<ReplyPiece> pieces, std::vector<Event>& events) {
  for (ReplyPiece& piece : pieces) {
    Event event{.choice = index_};
    switch (piece.kind) {
      case ReplyPiece::Kind::kReasoning: event.reasoning = std::move(piece.text); break;
      case ReplyPiece::Kind::kText: event.text = std::move(piece.text); break;
      case ReplyPiece::Kind::kCall:
        event.calls.push_back({.index = calls_++, .id = new_call_id(), .name = piece.text});
        break;
      case ReplyPiece::Kind::kArguments:
        event.calls.push_back({.index = calls_ - 1, .arguments = std::move(piece.text)});
        break;
    }
    events.push_back(std::move(event));
  }
}

void ChoiceDecoder::end(Finish finish, std::vector<Event>& events) {
  const std::string held = stops_.finish();
  if (stops_.stopped() && !lines_.has_cut()) finish = Finish::kStopString;
  const Rest rest = finish == Finish::kEndToken ? Rest::kNothing : Rest::kCutOff;
  push_pieces(parser_.push(lines_.push(held, decode_seconds_), rest), events);
  // Whatever stopped it, a client must not run half a call.
  if (finish != Finish::kLength && calls_ > 0) {
    finish = parser_.is_inside_call() ? Finish::kLength : Finish::kToolCalls;
  }
  finish_ = finish;
  events.push_back({.choice = index_, .finish = finish});
  if (finish == Finish::kStopString) events.back().stop = stops_.stop();
}

}  // namespace ternd::api
