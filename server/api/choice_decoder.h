#pragma once

#include <optional>
#include <span>
#include <vector>

#include "engine/interface/request.h"
#include "server/api/completion.h"
#include "server/api/prompt.h"
#include "server/reply/text/answer_stops.h"
#include "server/reply/text/text_decoder.h"
#include "server/reply/tool_calls/reply_parser.h"

namespace ternd::api {

// Turns what the engine generates for one choice into events.
class ChoiceDecoder {
 public:
  // Keeps `prompt` and `tokenizer`.
  ChoiceDecoder(int index, const Prompt& prompt, const CompletionRequest& request,
                const Tokenizer& tokenizer);

  // Appends to `events`. Tokens after the one that completes a stop string are discarded, so the
  // result does not depend on how far the engine ran ahead. Not to be called once finished.
  void push(const GenerationUpdate& update, std::vector<Event>& events);

  std::optional<Finish> finish() const { return finish_; }
  int generated_tokens() const { return generated_tokens_; }
  int reasoning_tokens() const { return reasoning_tokens_; }  // the <think> tags included
  int failed_calls() const { return parser_.failures(); }

 private:
  void echo_prompt(std::vector<Event>& events);
  void push_prompt_scores(std::span<const SampledToken> scores, std::vector<Event>& events);
  void push_token(const SampledToken& sample, std::vector<Event>& events);
  void push_pieces(std::vector<ReplyPiece> pieces, std::vector<Event>& events);
  void end(Finish finish, std::vector<Event>& events);

  int index_;
  const Prompt* prompt_;
  bool echo_is_due_;
  bool reports_tokens_;
  TextDecoder text_;
  AnswerStops stops_;
  LineCutter lines_;
  ReplyParser parser_;
  double decode_seconds_ = 0;
  int calls_ = 0;
  size_t scored_tokens_ = 0;
  int generated_tokens_ = 0;
  int reasoning_tokens_ = 0;
  std::optional<Finish> finish_;
};

}  // namespace ternd::api
