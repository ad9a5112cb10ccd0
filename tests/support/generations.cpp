#include "tests/support/generations.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <future>

#include "tests/support/fake_runner.h"

namespace ternd::test {
namespace {

std::vector<uint32_t> bits_of(const SampledToken& drawn) {
  std::vector<uint32_t> bits{static_cast<uint32_t>(drawn.token),
                             std::bit_cast<uint32_t>(drawn.logprob)};
  for (const TokenLogprob& top : std::span(drawn.top).first(drawn.top_count)) {
    bits.push_back(top.token);
    bits.push_back(std::bit_cast<uint32_t>(top.logprob));
  }
  return bits;
}

// Holds the first step back until it may start, and notes the largest batch.
class BorrowedRunner : public Runner {
 public:
  BorrowedRunner(Runner& runner, std::future<void> start, size_t& most_segments)
      : runner_(runner), start_(std::move(start)), most_segments_(most_segments) {}

  const RunnerLimits& limits() const override { return runner_.limits(); }
  std::span<const SampledToken> collect() override { return runner_.collect(); }
  void accept(std::span<const int> rows) override { runner_.accept(rows); }
  Drafter* drafter() override { return runner_.drafter(); }

  void submit(const StepPlan& plan) override {
    start_.wait();
    most_segments_ = std::max(most_segments_, plan.segments.size());
    runner_.submit(plan);
  }

 private:
  Runner& runner_;
  std::future<void> start_;
  size_t& most_segments_;
};

Engine borrow(Runner& runner, const SpeculationOptions& speculation, std::promise<void>& start,
              BatchRun& run) {
  return {std::make_unique<BorrowedRunner>(runner, start.get_future(), run.most_segments),
          {.unread_tokens = 2 * runner.limits().context, .speculation = speculation}};
}

}  // namespace

GenerationRequest greedy(int prompt_length, int max_tokens, uint32_t seed) {
  return {
      .prompt = random_tokens(prompt_length, seed), .max_tokens = max_tokens, .top_logprobs = 5};
}

GenerationRequest sampled(int prompt_length, int max_tokens, uint32_t seed) {
  GenerationRequest request = greedy(prompt_length, max_tokens, seed);
  request.sampling = {.temperature = 1.2F,
                      .top_k = 100,
                      .top_p = 0.98F,
                      .repeat_penalty = 1.1F,
                      .frequency_penalty = 0.2F,
                      .seed = seed};
  return request;
}

GenerationRequest scored(GenerationRequest request) {
  request.score_prompt = true;
  return request;
}

GenerationRequest continued(GenerationRequest request, const GenerationUpdate& reply) {
  for (const SampledToken& drawn : reply.tokens) request.prompt.push_back(drawn.token);
  return request;
}

GenerationUpdate read_all(Generation generation) {
  GenerationUpdate total;
  while (!total.finish) append(total, generation.wait());
  return total;
}

BatchRun run_together(Runner& runner, const std::vector<GenerationRequest>& requests,
                      const SpeculationOptions& speculation) {
  BatchRun run;
  std::promise<void> start;
  Engine engine = borrow(runner, speculation, start, run);
  std::vector<Generation> generations;
  for (const GenerationRequest& request : requests) generations.push_back(engine.submit(request));
  start.set_value();
  for (Generation& generation : generations) run.outputs.push_back(read_all(std::move(generation)));
  run.stats = engine.stats();
  return run;
}

BatchRun run_two_turns(Runner& runner, std::vector<GenerationRequest> requests,
                       const SpeculationOptions& speculation) {
  BatchRun run;
  std::promise<void> start;
  Engine engine = borrow(runner, speculation, start, run);
  start.set_value();
  for (int turn = 0; turn < 2; ++turn) {
    for (GenerationRequest& request : requests) {
      request = continued(request, run.outputs.emplace_back(read_all(engine.submit(request))));
    }
  }
  run.stats = engine.stats();
  return run;
}

void expect_same_bits(std::span<const SampledToken> got, std::span<const SampledToken> expected) {
  ASSERT_EQ(got.size(), expected.size());
  for (size_t i = 0; i < got.size(); ++i) {
    ASSERT_EQ(bits_of(got[i]), bits_of(expected[i])) << "at token " << i;
  }
}

void expect_same_bits(const GenerationUpdate& got, const GenerationUpdate& expected) {
  expect_same_bits(got.prompt_scores, expected.prompt_scores);
  expect_same_bits(got.tokens, expected.tokens);
}

void expect_same_bits(const BatchRun& got, const BatchRun& expected) {
  ASSERT_EQ(got.outputs.size(), expected.outputs.size());
  for (size_t i = 0; i < got.outputs.size(); ++i) {
    SCOPED_TRACE(testing::Message() << "request " << i);
    expect_same_bits(got.outputs[i], expected.outputs[i]);
  }
}

}  // namespace ternd::test
