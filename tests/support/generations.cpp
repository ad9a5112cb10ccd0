#include "tests/support/generations.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <deque>

#include "engine/scheduler/run_step.h"
#include "tests/support/fake_runner.h"
#include "tests/support/tiny_projector.h"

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

// Its jobs are ready when they start, so that no thread's speed decides what is in a step.
class PunctualPictures final : public PictureEncoder {
 public:
  explicit PunctualPictures(PictureEncoder* encoder) : encoder_(encoder) {}

  int lanes() const override { return encoder_->lanes(); }
  double work(const MediaSpan& span) const override { return encoder_->work(span); }
  std::unique_ptr<PictureJob> start(const MediaSpan& span,
                                    std::function<void()> /*on_ready*/) override {
    return start_and_wait(*encoder_, span);
  }

 private:
  PictureEncoder* encoder_;
};

// Drives the scheduler as the Engine does, but on a clock that only counts its own readings. Step
// sizes, and so which steps have drafts, then do not depend on the machine's speed or load.
class ClocklessEngine {
 public:
  ClocklessEngine(Runner& runner, const SpeculationOptions& speculation, PictureEncoder* pictures)
      : runner_(runner),
        pictures_(pictures),
        scheduler_(runner.limits(), EngineOptions().slots, speculation, runner.drafter(),
                   {.pictures = pictures != nullptr ? &pictures_ : nullptr}) {}

  // Runs the requests together to their ends, and adds the results to `run`.
  void finish(std::span<const GenerationRequest> requests, BatchRun& run) {
    std::deque<Sequence> sequences;
    for (const GenerationRequest& request : requests) {
      Sequence& sequence = sequences.emplace_back(++last_id_, request, runner_.limits(), now_);
      if (!sequence.output.finish) scheduler_.add(sequence);
    }
    while (scheduler_.prepare(now_)) {
      const size_t segments =
          run_step(scheduler_, runner_, [this] { return now_ += 0.001; }).size();
      run.most_segments = std::max(run.most_segments, segments);
    }
    for (const Sequence& sequence : sequences) run.outputs.push_back(sequence.output);
    run.stats = scheduler_.stats();
  }

 private:
  Runner& runner_;
  PunctualPictures pictures_;
  Scheduler scheduler_;
  SequenceId last_id_ = 0;
  double now_ = 0;
};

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
                      const SpeculationOptions& speculation, PictureEncoder* pictures) {
  BatchRun run;
  ClocklessEngine(runner, speculation, pictures).finish(requests, run);
  return run;
}

BatchRun run_two_turns(Runner& runner, std::vector<GenerationRequest> requests,
                       const SpeculationOptions& speculation, PictureEncoder* pictures) {
  BatchRun run;
  ClocklessEngine engine(runner, speculation, pictures);
  for (int turn = 0; turn < 2; ++turn) {
    for (GenerationRequest& request : requests) {
      engine.finish({&request, 1}, run);
      request = continued(request, run.outputs.back());
    }
  }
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
