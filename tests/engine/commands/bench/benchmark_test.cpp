#include "engine/commands/bench/benchmark.h"

#include <gtest/gtest.h>

#include <cmath>
#include <numeric>
#include <set>

#include "engine/base/error.h"
#include "engine/commands/bench/summary.h"
#include "engine/commands/bench/synthetic_model.h"
#include "engine/load/loader.h"
#include "kernels/reference/blocks.h"
#include "tests/support/devices.h"
#include "tests/support/errors.h"
#include "tests/support/fake_runner.h"
#include "tests/support/files.h"
#include "tests/support/tiny_model.h"

namespace ternd::bench {
namespace {

std::vector<Sample> measure(const Workload& workload, int repetitions) {
  const test::TemporaryFolder folder;
  test::write_tiny_model({}, folder / "model.gguf");
  LoadedModel model =
      load_model(gguf::File::open(folder / "model.gguf"),
                 {.devices = test::on_cpu(), .memory = {.context = 512, .cache_tokens = 1024}});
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

TEST(SyntheticModel, BlocksOfEveryTypeAreCentredAndOfTheSpreadAskedFor) {
  for (const WeightFormat& format : kWeightFormats) {
    std::vector<float> weights(size_t{4096} * format.block_weights);
    std::vector<std::byte> blocks(format.row_bytes(std::ssize(weights)));
    fill_with_random_blocks(format.type, 0.02F, blocks);
    reference::dequantize(format.type, blocks.data(), weights);
    const auto count = static_cast<double>(weights.size());
    const double squares = std::inner_product(weights.begin(), weights.end(), weights.begin(), 0.0);
    EXPECT_NEAR(std::accumulate(weights.begin(), weights.end(), 0.0) / count, 0, 1e-3)
        << format.name;
    EXPECT_NEAR(std::sqrt(squares / count), 0.02, 0.004) << format.name;
  }
}

// The counts are those of the published files.
TEST(SyntheticModel, HasTheRealModelsTensors) {
  const auto tensors_of = [](std::string_view name) {
    return describe_model(describe(find_shape(name)), find_shape(name).vocabulary).tensors;
  };
  const std::vector<TensorSpec> bonsai = tensors_of("bonsai2-27b");
  int64_t parameters = 0;
  for (const TensorSpec& tensor : bonsai) parameters += tensor.elements();
  EXPECT_EQ(parameters, 26'895'998'464);
  EXPECT_EQ(bonsai.size(), 851);
  EXPECT_EQ(tensors_of("qwen36-35b-a3b").size(), 733);
}

TEST(SyntheticModel, EveryShapeLoadsAndGivesFiniteVariedResults) {
  for (const char* name :
       {"bonsai2-27b:pq2_0", "qwen36-35b-a3b:q2_k", "qwen35-0.8b:mxfp4", "llama2-7b:q4_k_m",
        "qwen2-7b:q8_0", "QWEN3-0.6B:BF16", "gpt-oss-20b:mxfp4"}) {
    SyntheticSpec spec = parse_synthetic_spec(name);
    spec.shape.layers = spec.shape.delta_value_heads > 0 ? 4 : 1;
    spec.shape.width = spec.shape.feed_forward = spec.shape.is_rotated ? 1024 : 256;
    spec.shape.vocabulary = 512;
    spec.shape.experts = std::min(spec.shape.experts, 16);
    const LoadOptions options{.devices = test::on_cpu(), .memory = {.cache_tokens = 64}};
    Engine engine(load_model(make_synthetic_model(spec, options.memory, INT32_MAX), options).runner,
                  {});
    Generation generation = engine.submit(
        {.prompt = test::random_tokens(25, 1), .top_logprobs = 1, .score_prompt = true});
    GenerationUpdate all;
    while (!all.finish) test::append(all, generation.wait());
    std::set<Token> likeliest;
    for (const SampledToken& score : all.prompt_scores) {
      EXPECT_NEAR(score.logprob, -std::log(512), 5) << name;
      likeliest.insert(score.top[0].token);
    }
    EXPECT_GE(likeliest.size(), 18) << name;
  }
}

TEST(SyntheticModel, IsRefusedIfItDoesNotFit) {
  for (const int64_t available_bytes : {100'000'000LL, 7'000'000'000LL}) {
    EXPECT_THAT(
        [&] {
          make_synthetic_model(parse_synthetic_spec("bonsai2-27b:pq2_0"), MemoryOptions(),
                               available_bytes);
        },
        test::FailsWith("does not fit in memory"));
  }
}

}  // namespace
}  // namespace ternd::bench
