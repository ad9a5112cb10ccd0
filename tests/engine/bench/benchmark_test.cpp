#include "engine/bench/benchmark.h"

#include <gtest/gtest.h>

#include "engine/bench/summary.h"
#include "engine/error.h"
#include "engine/model/loader.h"
#include "tests/support/fake_runner.h"
#include "tests/support/files.h"
#include "tests/support/tiny_model.h"

namespace ternd::bench {
namespace {

std::vector<Sample> measure(const Workload& workload, int repetitions) {
  const test::TemporaryFolder folder;
  test::write_tiny_model({}, folder / "model.gguf");
  LoadedModel model = load_model(gguf::File::open(folder / "model.gguf"),
                                 {.memory = {.context = 512, .cache_tokens = 1024}, .threads = 1});
  return Benchmark(std::move(model.runner), {&workload, 1}).measure(workload, repetitions);
}

TEST(Benchmark, EveryPrefillComputesItsWholePromptAndNoMore) {
  for (const int depth : {0, 128}) {
    const auto samples = measure({.phase = Phase::kPrefill, .tokens = 200, .depth = depth}, 3);
    ASSERT_EQ(samples.size(), 3);
    for (const Sample& sample : samples) {
      EXPECT_EQ(sample.tokens, 200);
      EXPECT_GE(sample.context_tokens, depth + 200);
    }
  }
}

TEST(Benchmark, OneStreamDecodesFromItsDepth) {
  const Sample sample = measure({.tokens = 3, .depth = 64}, 1).at(0);
  EXPECT_EQ(sample.tokens, 3);
  EXPECT_EQ(sample.context_tokens, 66 + 67 + 68);
}

TEST(Benchmark, StreamsDecodeTogether) {
  for (const Sample& sample : measure({.tokens = 20, .streams = 5, .depth = 64}, 2)) {
    EXPECT_GE(sample.steps, 20 - 5);
    EXPECT_EQ(sample.tokens, 5 * sample.steps);
    EXPECT_GT(sample.context_tokens, 64 * sample.tokens);
  }
}

TEST(Benchmark, StreamsWithARecurrentStateDecodeTogether) {
  const RunnerLimits limits{
      .pages = 1000, .state_pages = 38, .context = 512, .step_tokens = 64, .vocabulary = 100};
  for (const int depth : {0, 128}) {
    const Workload workloads[] = {{.phase = Phase::kPrefill, .tokens = 200, .depth = depth},
                                  {.tokens = 100, .streams = 8, .depth = depth}};
    Benchmark benchmark(std::make_unique<test::FakeRunner>(limits), workloads);
    for (const Sample& sample : benchmark.measure(workloads[0], 3)) EXPECT_EQ(sample.tokens, 200);
    for (const Sample& sample : benchmark.measure(workloads[1], 3)) EXPECT_GE(sample.steps, 90);
  }
}

TEST(Benchmark, RefusesWhatDoesNotFit) {
  EXPECT_THROW(measure({.tokens = 8, .depth = 512}, 1), Error);
  EXPECT_THROW(measure({.tokens = 8, .streams = 8, .depth = 256}, 1), Error);
}

TEST(FullDecodeSteps, LeaveOutPromptsAndStepsThatLackAStream) {
  const auto at = [](int seconds) { return Clock::time_point(std::chrono::seconds(seconds)); };
  const Step steps[] = {{2, 2, 2, at(1)},   {2, 9, 11, at(10)}, {2, 2, 13, at(12)},
                        {2, 2, 15, at(15)}, {1, 2, 9, at(19)},  {1, 1, 10, at(20)}};
  const Sample sample = full_decode_steps(steps, 2);
  EXPECT_EQ(sample.steps, 2);
  EXPECT_EQ(sample.tokens, 4);
  EXPECT_EQ(sample.context_tokens, 28);
  EXPECT_EQ(sample.seconds, 5);
}

TEST(Summary, TakesMediansAndCountsWeightsAndCache) {
  const Sample samples[] = {{10, 20, 500, 4}, {10, 20, 500, 1}, {10, 20, 500, 2}};
  const Traffic traffic{.weight_bytes = 1'000'000'000, .page_bytes = kPageTokens * 2'000'000};
  const Summary summary = summarize({.tokens = 10, .streams = 2}, samples, traffic);
  EXPECT_EQ(summary.runs, (std::vector<double>{5, 10, 20}));
  EXPECT_EQ(summary.tokens_per_second, 10);
  EXPECT_EQ(summary.gigabytes_per_second, (10 + 1) / 2.0);
  EXPECT_EQ(summary.cache_bytes, 2 * traffic.page_bytes);
}

TEST(Summary, CountsARecurrentStateBothWaysAndItsSnapshot) {
  const Sample sample{.steps = 10, .tokens = 20, .seconds = 1};
  const Traffic traffic{.page_bytes = 1'000'000, .state_pages = 50};
  const Summary summary = summarize({.tokens = 10, .streams = 2}, {&sample, 1}, traffic);
  EXPECT_EQ(summary.gigabytes_per_second, 2);
  EXPECT_EQ(summary.cache_bytes, 2 * (1 + 50 + 50) * traffic.page_bytes);
}

}  // namespace
}  // namespace ternd::bench
