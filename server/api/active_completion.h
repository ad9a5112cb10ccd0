#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/engine.h"
#include "server/api/choice_decoder.h"
#include "server/api/completion.h"
#include "server/api/completion_memory.h"
#include "server/api/meter.h"
#include "server/api/post.h"
#include "server/api/prompt.h"
#include "server/http/handler.h"

namespace ternd::api {

// A completion request that is in the engine, as one generation for each choice. It updates the
// metrics and charges the tenant. Destroying it cancels whatever is unfinished, and so does the
// list of requests, which it is on.
class ActiveCompletion {
 public:
  // Submits every choice, or throws an ApiError and submits none. Keeps the service.
  ActiveCompletion(const CompletionRequest& request, const Post& post);
  ~ActiveCompletion();
  ActiveCompletion(const ActiveCompletion&) = delete;
  ActiveCompletion& operator=(const ActiveCompletion&) = delete;

  // Returns the new events, without blocking. Throws an ApiError if the engine has failed, the
  // request was cancelled, or the server can wait no longer. The last event waits until the request
  // is in the ledger.
  std::vector<Event> poll();

  // Call this when the client is sent an error, so that it is not recorded as having left.
  void note_failure() { has_failed_ = true; }

  bool done() const { return unfinished_ == 0 && !last_event_ && !is_cancelled_; }
  size_t choices() const { return choices_.size(); }
  size_t reply_bytes() const { return memory_.reply_bytes(); }  // 0 for a stream
  std::span<const Prompt> prompts() const { return prompts_; }
  Usage usage() const;
  const http::Headers& headers() const { return meter_.headers(); }  // for the reply

 private:
  struct ChoiceState {
    Generation generation;
    ChoiceDecoder decoder;
    int prompt_tokens = 0;
    bool is_first_of_prompt = false;
    GenerationStats stats;
    int reported_progress = -1;
    http::Clock::time_point last_token;
  };

  void join_list(const Post& post);
  void abandon();
  void poll_choices(std::vector<Event>& events);
  void poll_engine(std::vector<Event>& events);
  void take(const GenerationUpdate& update, ChoiceState& choice, std::vector<Event>& events);
  void report_progress(ChoiceState& choice, std::vector<Event>& events);
  void count_tokens(ChoiceState& choice, int tokens_before);
  void count_finish(const ChoiceState& choice);
  Usage usage_of(const ChoiceState& choice) const;
  Usage spent() const;

  Service& service_;
  ModelHandle model_;
  ModelMetrics& metrics_ = service_.metrics.of(model_->name);
  std::string tenant_;
  http::Clock::time_point received_;
  double load_seconds_;
  bool is_streamed_;
  bool reports_progress_;
  bool reports_usage_;
  CompletionMemory memory_;
  std::vector<Prompt> prompts_;
  int max_tokens_;
  Meter meter_;
  std::vector<ChoiceState> choices_;
  size_t unfinished_ = 0;
  bool has_failed_ = false;
  bool is_cancelled_ = false;
  std::optional<Event> last_event_;
  std::optional<RequestList::Entry> entry_;  // while some choice is unfinished
};

}  // namespace ternd::api
