#include "tests/support/fake_runner.h"

#include <algorithm>
#include <random>

#include "engine/sequence/sampling_state.h"
#include "kernels/check.h"

namespace ternd::test {

FakeRunner::FakeRunner(const RunnerLimits& limits, const FakeOptions& options)
    : store_(options.store), pool_(limits, options.copy_rate, options.store) {
  if (options.drafter) drafter_.emplace(*options.drafter, options.copy_rate, pool_);
  results_.reserve(limits.step_tokens);
}

void FakeRunner::submit(const StepPlan& plan) {
  TERND_CHECK(unsettled_.empty());
  if (before_step) before_step(plan);
  plan_ = &plan;
  results_.clear();
  pool_.copy(plan.copies);
  int64_t rows = 0;
  for (const Segment& segment : plan.segments) {
    if (segment.layers > 0) {
      TERND_CHECK(plan.segments.size() == 1);
      run_layers(segment);
    } else {
      TERND_CHECK(!limits().joins_media || segment.media_rows.empty());
      run(segment);
    }
    rows += std::ssize(segment.tokens);
  }
  TERND_CHECK(rows > 0 || !plan.copies.empty());
  TERND_CHECK(rows <= limits().step_tokens);
  TERND_CHECK(std::ssize(unsettled_) <= limits().verified_rows);
}

void FakeRunner::accept(std::span<const int> rows) {
  TERND_CHECK(!unsettled_.empty() && rows.size() == plan_->segments.size());
  size_t first = 0;
  for (size_t i = 0; i < rows.size(); ++i) {
    const Segment& segment = plan_->segments[i];
    const auto count = static_cast<int>(segment.tokens.size());
    TERND_CHECK(count - segment.drafts <= rows[i] && rows[i] <= count);
    if (segment.drafts == 0) continue;
    pool_.write_state(segment, unsettled_[first + rows[i] - 1]);
    first += count;
  }
  unsettled_.clear();
}

void FakeRunner::run(const Segment& segment) {
  const Position end = segment.first + static_cast<Position>(segment.tokens.size());
  const Position first_sampled = end - static_cast<Position>(segment.samples.size());
  if (segment.drafts > 0) {
    TERND_CHECK(first_sampled == segment.first && end - segment.first == segment.drafts + 1);
    TERND_CHECK(segment.first / kPageTokens == (end - 1) / kPageTokens ||
                limits().state_pages + limits().tail_pages == 0);
  }
  FakeModel model = pool_.resume(segment, segment.first);
  for (Position row = segment.first; row < end; ++row) {
    pool_.write_row(segment, row, model);
    if (segment.drafts > 0) unsettled_.push_back(model.hash());
    if (row >= first_sampled)
      results_.push_back(model.sample(segment.samples[row - first_sampled]));
  }
  pool_.write_state(segment, segment.drafts > 0 ? 0 : model.hash());
  write_vector(model.hash(), segment.vector);
}

// The first layer does all the work. The rows then only tell which layer is due.
void FakeRunner::run_layers(const Segment& segment) {
  TERND_CHECK(limits().joins_media && segment.samples.empty());
  TERND_CHECK(segment.first_layer + segment.layers <= limits().layers);
  if (segment.first_layer == 0) {
    run(segment);
  } else {
    TERND_CHECK(segment.media_rows.front() == static_cast<float>(-segment.first_layer));
  }
  std::ranges::fill(segment.media_rows, static_cast<float>(-segment.first_layer - segment.layers));
}

GenerationUpdate expected_output(const GenerationRequest& request, const RunnerLimits& limits,
                                 double copy_rate) {
  const auto prompt_length = static_cast<Position>(request.prompt.size());
  const Position longest = std::min(prompt_length + request.max_tokens, limits.context);
  GenerationUpdate output{.finish = FinishReason::kLength};
  SamplingState sampling(request.sampling, request.prompt, request.max_tokens);
  const auto cursor = request.constraint ? request.constraint->start() : nullptr;
  std::vector<Token> tokens = request.prompt;
  FakeModel model(limits.vocabulary, copy_rate);
  for (Position row = 0; row + 1 < longest; ++row) {
    uint64_t sight = 0;
    for (const MediaSpan& span : request.media) {
      if (row < span.first || row >= span.end()) continue;
      sight = fake_sight(fake_row(span, row - span.first), fake_row(span, span.rows - 1),
                         limits.joins_media);
    }
    model.read(model.slot_for(tokens[row], sight));
    if (row + 1 < prompt_length) {
      const SampleRequest score{.forced = tokens[row + 1], .top_logprobs = 0};
      if (request.score_prompt) output.prompt_scores.push_back(model.sample(score));
      continue;
    }
    SampleRequest draw = sampling.request();
    draw.top_logprobs = request.top_logprobs;
    if (cursor) draw.allowed = cursor->allowed();
    output.tokens.push_back(model.sample(draw));
    tokens.push_back(output.tokens.back().token);
    sampling.append(tokens);
    if (cursor) TERND_CHECK(cursor->advance(tokens.back()));
    if (std::count(request.end_tokens.begin(), request.end_tokens.end(), tokens.back()) > 0) {
      output.finish = FinishReason::kEndToken;
      break;
    }
  }
  return output;
}

void write_vector(uint64_t hash, std::span<float> vector) {
  for (size_t i = 0; i < vector.size(); ++i) vector[i] = static_cast<float>(mix(hash, i) >> 40);
}

std::vector<Token> random_tokens(int count, uint32_t seed) {
  std::mt19937 random(seed);
  std::vector<Token> tokens(count);
  for (Token& token : tokens) token = static_cast<Token>(random() % 100);
  return tokens;
}

void append(GenerationUpdate& total, const GenerationUpdate& update) {
  total.prompt_scores.insert(total.prompt_scores.end(), update.prompt_scores.begin(),
                             update.prompt_scores.end());
  total.tokens.insert(total.tokens.end(), update.tokens.begin(), update.tokens.end());
  total.stats = update.stats;
  total.finish = update.finish;
  total.refusal = update.refusal;
}

}  // namespace ternd::test
