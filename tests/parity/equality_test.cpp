// The same request gives the same bits, whatever else the engine is doing.

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <set>

#include "engine/engine.h"
#include "engine/load/loader.h"
#include "engine/model/lone_pages.h"
#include "tests/parity/narrowed_runner.h"
#include "tests/support/devices.h"
#include "tests/support/fake_runner.h"
#include "tests/support/files.h"
#include "tests/support/generations.h"
#include "tests/support/tiny_model.h"

namespace ternd::test {
namespace {

struct Subject {
  const char* architecture;
  const char* type;
  const char* variant;
  CacheType cache;
  int long_prompt;
  CacheType key_cache = cache;
};

// The dense models try attention at depth. The others are slower, and have less to show there.
std::vector<Subject> subjects() {
  std::vector<Subject> all{{"qwen35", "PTQ1_0", "rotated", CacheType::kF16, 298},
                           {"qwen35moe", "PQ2_0", "rotated", CacheType::kQ8_0, 298},
                           {"qwen3moe", "TQ2_0", "rotated", CacheType::kF16, 298}};
  for (const char* architecture : {"llama", "qwen2", "qwen3"}) {
    for (const CacheType cache : {CacheType::kF16, CacheType::kQ8_0}) {
      all.push_back({architecture, "mixed", "plain", cache, 1130});
    }
  }
  using enum CacheType;
  all.insert(all.end(), {{"llama", "Q8_0", "plain", kTurbo4, 618},
                         {"qwen2", "Q8_0", "plain", kTurbo3, 1130},
                         {"qwen3", "Q8_0", "head-80", kTurbo2, 618},
                         {"qwen3", "Q8_0", "plain", kTurbo3, 618, kQ8_0},
                         {"qwen35", "Q8_0", "plain", kTurbo4, 298},
                         {"qwen35moe", "Q8_0", "plain", kTurbo3, 298},
                         {"qwen35", "Q8_0", "plain", kTurbo2, 298},
                         {"qwen35", "Q8_0", "plain", kTurbo3, 298, kQ8_0},
                         {"gemma3", "Q8_0", "plain", kQ8_0, 298},
                         {"gemma4", "Q8_0", "experts", kF16, 298},
                         {"gemma4", "Q8_0", "shared-cache+layer-inputs", kTurbo3, 298},
                         {"gpt-oss", "MXFP4", "plain", kTurbo4, 618}});
  return all;
}

// Scores `tokens` in chunks of the given sizes, over and over, on pages in falling order.
std::vector<SampledToken> score_in_chunks(Runner& runner, std::span<const Token> tokens,
                                          const std::vector<int>& sizes) {
  std::vector<PageId> pages(runner.limits().pages);
  std::iota(pages.rbegin(), pages.rend(), 0);
  const LonePages own(runner.limits(), static_cast<int>(tokens.size()), pages);
  std::vector<SampleRequest> samples;
  for (const Token next : tokens.subspan(1)) samples.push_back({.forced = next, .top_logprobs = 5});

  std::vector<SampledToken> scores;
  for (size_t step = 0; scores.size() < samples.size(); ++step) {
    const size_t first = scores.size();
    const size_t count = std::min<size_t>(sizes[step % sizes.size()], samples.size() - first);
    StepPlan plan{
        .segments = {own.segment(static_cast<Position>(first), tokens.subspan(first, count))}};
    plan.segments[0].samples = std::span(samples).subspan(first, count);
    runner.submit(plan);
    const std::span<const SampledToken> results = runner.collect();
    scores.insert(scores.end(), results.begin(), results.end());
  }
  return scores;
}

class EqualityTest : public testing::TestWithParam<Subject> {
 protected:
  EqualityTest() { write_tiny_model(model_, path_); }

  static int long_prompt() { return GetParam().long_prompt; }
  static int context() { return (long_prompt() / kPageTokens + 6) * kPageTokens; }

  std::unique_ptr<Runner> load(int threads = 1) const { return load(threads, 4 * context(), 8); }

  std::unique_ptr<Runner> load(int threads, int cache_tokens, int slots) const {
    const MemoryOptions memory{.context = context(),
                               .key_type = GetParam().key_cache,
                               .value_type = GetParam().cache,
                               .cache_tokens = cache_tokens,
                               .slots = slots};
    auto runner =
        load_model(gguf::File::open(path_), {.devices = test::on_cpu({threads}), .memory = memory})
            .runner;
    EXPECT_EQ(runner->limits().state_pages > 0, model_.is_hybrid());
    return runner;
  }

  GenerationUpdate run_alone(const GenerationRequest& request) {
    if (!lone_runner_) lone_runner_ = load();
    GenerationUpdate output = run_together(*lone_runner_, {request}).outputs.front();
    EXPECT_EQ(std::ssize(output.tokens), request.max_tokens);
    std::set<float> logprobs;
    for (const SampledToken& token : output.tokens) logprobs.insert(token.logprob);
    EXPECT_GT(logprobs.size(), output.tokens.size() / 2) << "the output is too dull to compare";
    return output;
  }

  void expect_as_if_alone(const BatchRun& batch, const std::vector<GenerationRequest>& requests) {
    for (size_t i = 0; i < requests.size(); ++i) {
      SCOPED_TRACE(testing::Message() << "request " << i);
      expect_same_bits(batch.outputs[i], run_alone(requests[i]));
    }
  }

 private:
  TinyModel model_ = tiny_model(GetParam().architecture, GetParam().type, GetParam().variant);
  TemporaryFolder folder_;
  std::filesystem::path path_ = folder_ / "model.gguf";
  std::unique_ptr<Runner> lone_runner_;  // each engine that borrows it starts with an empty cache
};

TEST_P(EqualityTest, AloneOrInABatch) {
  const std::vector requests{sampled(1, 150, 1),
                             greedy(37, 120, 2),
                             sampled(64, 100, 3),
                             scored(greedy(150, 40, 4)),
                             sampled(long_prompt(), 30, 5),
                             greedy(5, 140, 6)};
  const BatchRun batch = run_together(*load(), requests);
  EXPECT_GE(batch.most_segments, 4);
  expect_as_if_alone(batch, requests);
}

TEST_P(EqualityTest, ColdOrFromTheCache) {
  Engine engine(load(), {});
  GenerationRequest request = sampled(long_prompt(), 100, 1);
  const GenerationUpdate cold = read_all(engine.submit(request));
  const GenerationUpdate warm = read_all(engine.submit(request));
  EXPECT_EQ(cold.stats.cached_tokens, 0);
  EXPECT_EQ(warm.stats.cached_tokens, long_prompt() / kPageTokens * kPageTokens);
  expect_same_bits(warm, cold);

  // The next turn reads pages, and any recurrent state, that were written by decoding.
  for (const SampledToken& reply : cold.tokens) request.prompt.push_back(reply.token);
  request.sampling = {};
  request.max_tokens = 20;
  const GenerationUpdate next_turn = read_all(engine.submit(request));
  EXPECT_EQ(next_turn.stats.cached_tokens, warm.stats.cached_tokens + 2 * kPageTokens);
  expect_same_bits(next_turn, run_alone(request));
}

TEST_P(EqualityTest, HoweverThePromptIsChunked) {
  const std::vector<Token> tokens = random_tokens(long_prompt(), 1);
  const std::unique_ptr<Runner> runner = load();
  const int largest = runner->limits().step_tokens;
  const std::vector<SampledToken> one_by_one = score_in_chunks(*runner, tokens, {1});
  const std::vector<int> chunkings[] = {{largest}, {64}, {2, 3, 4, 5, 7, 8, 9, 17, 63, 1, 65}};
  for (const std::vector<int>& sizes : chunkings) {
    SCOPED_TRACE(testing::PrintToString(sizes));
    // Another text first, so that no page still holds the right answer.
    score_in_chunks(*runner, random_tokens(long_prompt(), 2), {largest});
    expect_same_bits(score_in_chunks(*runner, tokens, sizes), one_by_one);
  }
}

// Both are admitted, and the first outgrows the pool before the second can finish. The smallest
// pool for windows has room for a whole step, so there both must begin short, in a narrower one.
TEST_P(EqualityTest, AfterAPause) {
  if (const std::unique_ptr<Runner> runner = load(); runner->limits().window_pages > 0) {
    const std::vector requests{greedy(60, 250, 1), scored(sampled(50, 250, 2))};
    NarrowedRunner narrowed(*runner, 5 * kPageTokens, {});
    const BatchRun batch = run_together(narrowed, requests);
    EXPECT_GT(batch.stats.preemptions, 0);
    return expect_as_if_alone(batch, requests);
  }
  const std::vector requests{greedy(70, 330, 1), scored(sampled(long_prompt(), 330, 2))};
  const BatchRun batch = run_together(*load(1, context(), 2), requests);
  EXPECT_GT(batch.stats.preemptions, 0);
  const int64_t repeated_tokens = batch.stats.computed_tokens - (70 + long_prompt() + 2 * 329);
  EXPECT_LT(repeated_tokens, long_prompt()) << "it did not resume from the cache";
  expect_as_if_alone(batch, requests);
}

TEST_P(EqualityTest, OnAnyNumberOfThreads) {
  const std::vector requests{scored(sampled(long_prompt(), 8, 1)), greedy(20, 8, 2)};
  const BatchRun one_thread = run_together(*load(1), requests);
  for (const int threads : {2, 3, 5}) {
    SCOPED_TRACE(testing::Message() << threads << " threads");
    const BatchRun batch = run_together(*load(threads), requests);
    for (size_t i = 0; i < requests.size(); ++i) {
      EXPECT_EQ(batch.outputs[i].tokens.size(), 8);
      expect_same_bits(batch.outputs[i], one_thread.outputs[i]);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Models, EqualityTest, testing::ValuesIn(subjects()), [](const auto& test) {
  const Subject& subject = test.param;
  std::string architecture = subject.architecture;
  std::erase(architecture, '-');
  return fmt::format("{}_{}{}", architecture, cache_type_name(subject.cache),
                     subject.key_cache == subject.cache ? "" : "_with_q8_0_keys");
});

}  // namespace
}  // namespace ternd::test
