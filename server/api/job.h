#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "engine/engine.h"
#include "server/api/choice_decoder.h"
#include "server/api/completion.h"
#include "server/api/post.h"
#include "server/api/prompt.h"
#include "server/http/handler.h"

namespace ternd::api {

// A completion request in the engine: one generation for each choice. It keeps the metrics, and
// writes the request's log line when it ends. Destroying it cancels what is unfinished.
class Job {
 public:
  // Submits every choice, or throws an ApiError and submits none. Keeps the service.
  Job(const CompletionRequest& request, const Post& post);
  ~Job();
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;

  // The events since the last call. Never blocks. Throws an ApiError if the engine has shut down.
  std::vector<Event> poll();

  bool done() const { return unfinished_ == 0; }
  size_t choices() const { return choices_.size(); }
  Usage usage() const;
  const http::Headers& headers() const { return headers_; }  // for the reply

 private:
  struct Choice {
    Generation generation;
    ChoiceDecoder decoder;
    int prompt_tokens = 0;
    bool is_first_of_prompt = false;
    GenerationStats stats;
    http::Clock::time_point last_token;
  };

  void poll_choice(Choice& choice, std::vector<Event>& events);
  void count_tokens(Choice& choice, int tokens_before);
  void count_finish(const Choice& choice);
  void log(std::string_view outcome) const;

  Service& service_;
  std::string id_;
  std::string tenant_;
  std::string path_;
  http::Clock::time_point received_;
  http::Headers headers_;
  std::vector<Prompt> prompts_;
  std::vector<Choice> choices_;
  size_t unfinished_ = 0;
};

}  // namespace ternd::api
