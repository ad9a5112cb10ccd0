#include "engine/scheduler/embedding_job.h"

#include <algorithm>
#include <limits>
#include <span>
#include <utility>

#include "engine/base/error.h"

namespace ternd {
namespace {

// With a second input, the step that ends a long one can still be filled.
constexpr size_t kLeastScheduledInputs = 2;

void check_embedding_inputs(std::span<const EmbeddingInput> inputs, const RunnerLimits& limits) {
  if (inputs.empty()) fail("the request has no inputs");
  int64_t total = 0;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const EmbeddingInput& input = inputs[i];
    check_prompt(input.tokens, limits, fmt::format("input {}", i));
    const auto length = std::ssize(input.tokens);
    if (input.second_text_at < 0 || input.second_text_at > length) {
      fail("input {} has {} tokens, so its second text cannot begin at {}", i, length,
           input.second_text_at);
    }
    total += length;
  }
  constexpr int kMostTokens = std::numeric_limits<int>::max();
  if (total > kMostTokens)
    fail("the inputs have {} tokens, but the most is {}", total, kMostTokens);
}

}  // namespace

EmbeddingJob::EmbeddingJob(RequestId id, EmbeddingRequest request, const RunnerLimits& limits,
                           double now)
    : id_(id), request_(std::move(request)), limits_(limits), arrived_at_(now) {
  check_embedding_inputs(request_.inputs, limits);
  output.vectors.resize(request_.inputs.size() * limits.vector_size);
}

void EmbeddingJob::feed(ModelScheduler& scheduler, SequenceId& next_id, double now) {
  const size_t size = limits_.vector_size;
  for (; fed_ < request_.inputs.size(); ++fed_) {
    if (scheduled_tokens_ >= limits_.step_tokens && scheduled_.size() >= kLeastScheduledInputs)
      break;
    EmbeddingInput& input = request_.inputs[fed_];
    GenerationRequest prompt{.prompt = std::move(input.tokens),
                             .cache_scope = request_.cache_scope,
                             .owner = request_.owner};
    const SequenceId id = next_id++;
    std::unique_ptr<Sequence>& sequence = scheduled_[id];
    sequence = std::make_unique<Sequence>(id, std::move(prompt), limits_, now);
    sequence->input = {.request = id_,
                       .second_text_at = input.second_text_at,
                       .vector = std::span(output.vectors).subspan(fed_ * size, size)};
    scheduled_tokens_ += sequence->prompt_length();
    scheduler.add(*sequence);
  }
}

void EmbeddingJob::count(Sequence& input, double now) {
  GenerationStats& stats = output.stats;
  if (!began_at_) began_at_ = now;
  stats.queue_seconds = *began_at_ - arrived_at_;
  stats.prefill_seconds = now - *began_at_;
  int& counted = input.input.counted_tokens;
  if (counted == 0) stats.cached_tokens += input.output.stats.cached_tokens;
  const int added = std::max(0, input.computed() + input.placement.step_tokens - counted);
  counted += added;
  stats.prefilled_tokens += added;
}

void EmbeddingJob::collect(Sequence& input, double now) {
  count(input, now);
  output.stats.prompt_progress += input.prompt_length();
  scheduled_tokens_ -= input.prompt_length();
  scheduled_.erase(input.id());
  if (scheduled_.empty() && fed_ == request_.inputs.size()) output.finish = FinishReason::kLength;
}

void EmbeddingJob::withdraw(ModelScheduler& scheduler) {
  for (auto& [id, sequence] : scheduled_) scheduler.remove(*sequence);
  scheduled_.clear();
}

}  // namespace ternd
