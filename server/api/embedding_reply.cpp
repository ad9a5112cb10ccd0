#include "server/api/embedding.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "server/api/completion_memory.h"
#include "server/api/engine_work.h"
#include "server/api/meter.h"

namespace ternd::api {
namespace {

// A value is held by the engine, by the reply and as text.
constexpr size_t kBytesPerVectorValue = 24;
constexpr size_t kBytesPerInput = 256;

[[noreturn]] void refuse_long_input(const EmbeddingRequest& request, size_t index, int64_t tokens,
                                    int limit) {
  std::string field = request.input_field;
  if (request.inputs.size() > 1) field += fmt::format("[{}]", index);
  throw ApiError(400, "context_length_exceeded",
                 fmt::format("This model's maximum context length is {} tokens. However, '{}' has "
                             "{} tokens{}. Shorten it, or set 'truncate' to true.",
                             limit, field, tokens, request.query ? " with the query" : ""),
                 field);
}

std::vector<EmbeddingInput> frame_inputs(const EmbeddingRequest& request, const Post& post,
                                         CompletionMemory& memory) {
  const InputFramer& framer = post.model().framer.value();
  const int limit = post.model().engine.limits().context;
  const InputFramer::Query query =
      request.query ? framer.query(*request.query) : InputFramer::Query();
  const auto frame = [&](const RawPrompt& raw) {
    const std::string* text = std::get_if<std::string>(&raw);
    if (text == nullptr) return framer.frame(std::get<std::vector<Token>>(raw));
    return request.query ? framer.frame(query, *text) : framer.frame(*text);
  };
  std::vector<EmbeddingInput> inputs;
  for (const RawPrompt& raw : request.inputs) {
    check_client_is_there(post.gone);
    FramedInput framed = frame(raw);
    if (framed.whole_tokens > limit && !request.truncate) {
      refuse_long_input(request, inputs.size(), framed.whole_tokens, limit);
    }
    framed.input.tokens.shrink_to_fit();
    memory.add(framed.input.tokens.size() * sizeof(Token));
    inputs.push_back(std::move(framed.input));
  }
  return inputs;
}

double vector_length(std::span<const float> values, int norm) {
  constexpr double kInt16Range = 32760;
  double length = 0;
  for (const double value : values) {
    if (norm == kInt16Norm) {
      length = std::max(length, std::abs(value) / kInt16Range);
    } else {
      length += norm == kEuclideanNorm ? value * value : std::pow(std::abs(value), norm);
    }
  }
  return norm == kInt16Norm ? length : std::pow(length, 1.0 / norm);
}

void normalise(std::span<float> values, int norm) {
  const double length = norm == kNoNorm ? 0 : vector_length(values, norm);
  if (length == 0) return;
  for (float& value : values) value = static_cast<float>(value / length);
}

// An embedding request that is in the engine. Destroying it cancels what is unfinished.
class EmbeddingReply final : public http::PendingResponse {
 public:
  EmbeddingReply(const EmbeddingRequest& request, EmbeddingWriter write, const Post& post,
                 ErrorForm errors)
      : service_(post.service),
        model_(post.held),
        status_(status_of(post.head, post.caller, model_->name)),
        write_(std::move(write)),
        errors_(errors),
        inputs_(request.inputs.size()),
        vector_size_(model_->engine.limits().vector_size),
        dimensions_(request.dimensions.value_or(static_cast<int>(vector_size_))),
        norm_(request.query ? kNoNorm : request.norm),
        memory_(service_, *post.caller.tenant, post.body_bytes),
        usage_{.load_seconds = post.load_seconds} {
    memory_.add(inputs_ * (kBytesPerInput + vector_size_ * kBytesPerVectorValue));
    std::vector<EmbeddingInput> inputs = frame_inputs(request, post, memory_);
    for (const EmbeddingInput& input : inputs) status_.prompt_tokens += std::ssize(input.tokens);
    meter_.emplace(post, 1);
    work_ = model_->engine.embed({.inputs = std::move(inputs),
                                  .cache_scope = post.caller.cache_scope(request.cache_salt),
                                  .owner = owner_of(post.caller)},
                                 post.wake);
    RequestList::Controls controls{
        .look = [watches = std::vector{work_->watch()}] { return look_at(watches); },
        .cancel =
            [this, wake = post.wake] {
              abandon(false);
              error_ = cancellation();
              wake();
            }};
    entry_.emplace(service_.requests, status_, std::move(controls));
  }

  ~EmbeddingReply() override {
    entry_.reset();
    if (work_) abandon(false);
  }

  bool poll() override {
    try {
      if (work_) poll_engine();
    } catch (const ApiError& error) {
      entry_.reset();
      abandon(true);
      error_ = error;
    }
    return !work_ && meter_->settled();
  }

  size_t bytes() const override { return values_.size() * kBytesPerVectorValue; }

  http::Response take() override {
    if (error_) return error_response(*error_, errors_);
    Embeddings result{.usage = usage_};
    for (size_t i = 0; i < inputs_; ++i) {
      const auto raw = std::span(values_).subspan(i * vector_size_, dimensions_);
      normalise(result.vectors.emplace_back(raw.begin(), raw.end()), norm_);
    }
    return {.headers = meter_->headers(), .body = write_(result)};
  }

 private:
  void poll_engine() {
    if (service_.phase == Service::Phase::kAborting) service_.check_open();  // throws
    GenerationUpdate update = work_->poll();
    check_not_given_up(update);
    note_usage(update.stats);
    if (!update.finish) return meter_->charge(usage_);
    entry_.reset();
    work_.reset();
    values_ = std::move(update.vectors);
    usage_.prompt_tokens = status_.prompt_tokens;
    ModelMetrics& metrics = service_.metrics.of(model_->name);
    metrics.count_prompt(status_.tenant, static_cast<int>(status_.prompt_tokens));
    metrics.count_embedding(status_.tenant, static_cast<int>(inputs_),
                            seconds_since(status_.received));
    meter_->close("stop", usage_);
  }

  // What the engine has done is charged.
  void abandon(bool has_failed) {
    note_usage(work_->poll().stats);
    work_.reset();
    meter_->abandon(usage_, has_failed);
  }

  void note_usage(const GenerationStats& stats) {
    usage_.prompt_tokens = std::max(stats.prefilled_tokens, stats.cached_tokens);
    usage_.cached_tokens = stats.cached_tokens;
    usage_.queue_seconds = stats.queue_seconds;
    usage_.prefill_seconds = stats.prefill_seconds;
  }

  Service& service_;
  ModelHandle model_;
  RequestStatus status_;
  EmbeddingWriter write_;
  ErrorForm errors_;
  size_t inputs_;
  size_t vector_size_;
  size_t dimensions_;
  int norm_;
  CompletionMemory memory_;
  Usage usage_;
  std::optional<Meter> meter_;
  std::optional<Generation> work_;  // empty once the request has ended
  std::vector<float> values_;
  std::optional<ApiError> error_;
  std::optional<RequestList::Entry> entry_;
};

}  // namespace

http::Reply start_embedding(const EmbeddingRequest& request, EmbeddingWriter write,
                            const Post& post, ErrorForm errors) {
  // A tenant that is over a limit does not get to keep a worker busy with its inputs.
  Meter::check(post.service, *post.caller.tenant, 1);
  return std::make_unique<EmbeddingReply>(request, std::move(write), post, errors);
}

}  // namespace ternd::api
