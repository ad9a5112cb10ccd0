#include "server/api/completion_reply.h"

#include <optional>
#include <utility>

#include "engine/base/json.h"
#include "server/api/active_completion.h"
#include "server/api/reply_bounds.h"

namespace ternd::api {
namespace {

// Bounds how long one stream keeps the network thread from the others.
constexpr size_t kBytesPerRead = 32 << 10;

class WholeReply final : public http::PendingResponse {
 public:
  WholeReply(std::unique_ptr<ActiveCompletion> completion, std::unique_ptr<Encoder> encoder,
             int alternatives, const RequestLimits& limits)
      : completion_(std::move(completion)),
        encoder_(std::move(encoder)),
        alternatives_(alternatives),
        limits_(limits),
        choices_(completion_->choices()) {}

  bool poll() override {
    try {
      for (const Event& event : completion_->poll()) {
        logprobs_ += std::ssize(event.tokens) * (1 + alternatives_);
        check_logprob_count(logprobs_, limits_);
        encoder_->note(event);
        append_event(event, choices_[event.choice]);
      }
    } catch (const ApiError& error) {
      error_ = error;
      completion_->note_failure();
    }
    return error_ || completion_->done();
  }

  size_t bytes() const override { return completion_->reply_bytes(); }

  http::Response take() override {
    if (error_) return error_response(*error_, encoder_->error_form());
    return {.headers = completion_->headers(),
            .body = json_text(encoder_->whole(choices_, completion_->usage()))};
  }

 private:
  std::unique_ptr<ActiveCompletion> completion_;
  std::unique_ptr<Encoder> encoder_;
  int alternatives_;  // for each token that has a log-probability
  const RequestLimits& limits_;
  int64_t logprobs_ = 0;
  std::vector<Event> choices_;
  std::optional<ApiError> error_;
};

class StreamedReply final : public http::EventStream {
 public:
  StreamedReply(std::unique_ptr<ActiveCompletion> completion, std::unique_ptr<Encoder> encoder,
                const Service& service)
      : completion_(std::move(completion)), encoder_(std::move(encoder)), service_(service) {}

  http::Headers headers() const override { return completion_->headers(); }
  std::string_view content_type() const override { return encoder_->content_type(); }

  std::string read() override {
    std::string bytes;
    try {
      while (!done_ && bytes.size() < kBytesPerRead && has_event()) {
        bytes += opening();
        const Event& event = events_[sent_++];
        done_ = completion_->done() && sent_ == events_.size();
        bytes += done_ ? encoder_->last(event, completion_->usage()) : encoder_->next(event);
      }
    } catch (const ApiError& error) {
      done_ = true;
      bytes += opening();
      bytes += encoder_->failure(error);
    }
    return bytes;
  }

  bool done() const override { return done_; }

  // Silence lets the client's own time-out end the wait for an engine that will not answer.
  std::string keep_alive() override {
    if (service_.engine_is_stuck()) return {};
    const std::string before = opening();
    return before + encoder_->keep_alive();
  }

 private:
  bool has_event() {
    if (sent_ == events_.size()) {
      events_ = completion_->poll();
      sent_ = 0;
    }
    return !events_.empty();
  }

  std::string opening() {
    return std::exchange(opened_, true) ? "" : encoder_->first(completion_->usage());
  }

  std::unique_ptr<ActiveCompletion> completion_;
  std::unique_ptr<Encoder> encoder_;
  const Service& service_;
  std::vector<Event> events_;
  size_t sent_ = 0;
  bool opened_ = false;
  bool done_ = false;
};

}  // namespace

http::Reply start_completion(const CompletionRequest& request, std::unique_ptr<Encoder> encoder,
                             const Post& post) {
  if (const auto rules = with_default_constraint(request.rules, post.model().reply)) {
    CompletionRequest constrained = request;
    constrained.rules = *rules;
    return start_completion(constrained, std::move(encoder), post);
  }
  auto completion = std::make_unique<ActiveCompletion>(request, post);
  encoder->prepare(request);
  encoder->see_prompts(completion->prompts());
  if (request.stream) {
    return std::make_unique<StreamedReply>(std::move(completion), std::move(encoder), post.service);
  }
  return std::make_unique<WholeReply>(std::move(completion), std::move(encoder),
                                      request.top_logprobs.value_or(0), post.service.limits);
}

}  // namespace ternd::api
