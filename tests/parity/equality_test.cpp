// The same request gives the same bits, whatever else the engine is doing.

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <future>
#include <numeric>
#include <set>

#include "engine/engine.h"
#include "engine/model/loader.h"
#include "tests/support/fake_runner.h"
#include "tests/support/files.h"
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
                         {"qwen35", "Q8_0", "plain", kTurbo3, 298, kQ8_0}});
  return all;
}

std::vector<uint32_t> bits_of(const SampledToken& sampled) {
  std::vector<uint32_t> bits{static_cast<uint32_t>(sampled.token),
                             std::bit_cast<uint32_t>(sampled.logprob)};
  for (const TokenLogprob& top : std::span(sampled.top).first(sampled.top_count)) {
    bits.push_back(top.token);
    bits.push_back(std::bit_cast<uint32_t>(top.logprob));
  }
  return bits;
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

GenerationUpdate read_all(Generation generation) {
  GenerationUpdate total;
  while (!total.finish) append(total, generation.wait());
  return total;
}

// Holds the first step back until every request is in, and notes the largest batch.
class BatchingRunner : public Runner {
 public:
  BatchingRunner(Runner& runner, std::future<void> start, size_t& most_segments)
      : runner_(runner), start_(std::move(start)), most_segments_(most_segments) {}

  const RunnerLimits& limits() const override { return runner_.limits(); }
  std::span<const SampledToken> collect() override { return runner_.collect(); }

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

struct Batch {
  std::vector<GenerationUpdate> outputs;
  EngineStats stats;
  size_t most_segments = 0;
};

Batch run_together(Runner& runner, const std::vector<GenerationRequest>& requests) {
  Batch batch;
  std::promise<void> start;
  const int context = runner.limits().context;
  Engine engine(std::make_unique<BatchingRunner>(runner, start.get_future(), batch.most_segments),
                {.unread_tokens = 2 * context});
  std::vector<Generation> generations;
  for (const GenerationRequest& request : requests) generations.push_back(engine.submit(request));
  start.set_value();
  for (Generation& generation : generations) {
    batch.outputs.push_back(read_all(std::move(generation)));
  }
  batch.stats = engine.stats();
  return batch;
}

// Scores `tokens` in chunks of the given sizes, over and over, on pages in falling order.
std::vector<SampledToken> score_in_chunks(Runner& runner, std::span<const Token> tokens,
                                          const std::vector<int>& sizes) {
  std::vector<PageId> pages(runner.limits().pages);
  std::iota(pages.rbegin(), pages.rend(), 0);
  const auto state = std::span(pages).last(runner.limits().state_pages);
  const auto tail = std::span(pages)
                        .last(state.size() + runner.limits().tail_pages)
                        .first(runner.limits().tail_pages);
  std::vector<SampleRequest> samples;
  for (const Token next : tokens.subspan(1)) samples.push_back({.forced = next, .top_logprobs = 5});

  std::vector<SampledToken> scores;
  for (size_t step = 0; scores.size() < samples.size(); ++step) {
    const size_t first = scores.size();
    const size_t count = std::min<size_t>(sizes[step % sizes.size()], samples.size() - first);
    const StepPlan plan{.segments = {{.first = static_cast<Position>(first),
                                      .tokens = tokens.subspan(first, count),
                                      .pages = pages,
                                      .state = state,
                                      .samples = std::span(samples).subspan(first, count),
                                      .tail = tail}}};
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
        load_model(gguf::File::open(path_), {.memory = memory, .threads = threads}).runner;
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

  void expect_as_if_alone(const Batch& batch, const std::vector<GenerationRequest>& requests) {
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
  const Batch batch = run_together(*load(), requests);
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

// Both are admitted, and the first outgrows the pool before the second can finish.
TEST_P(EqualityTest, AfterAPause) {
  const std::vector requests{greedy(70, 330, 1), scored(sampled(long_prompt(), 330, 2))};
  const Batch batch = run_together(*load(1, context(), 2), requests);
  EXPECT_GT(batch.stats.preemptions, 0);
  const int64_t repeated_tokens = batch.stats.computed_tokens - (70 + long_prompt() + 2 * 329);
  EXPECT_LT(repeated_tokens, long_prompt()) << "it did not resume from the cache";
  expect_as_if_alone(batch, requests);
}

TEST_P(EqualityTest, OnAnyNumberOfThreads) {
  const std::vector requests{scored(sampled(long_prompt(), 8, 1)), greedy(20, 8, 2)};
  const Batch one_thread = run_together(*load(1), requests);
  for (const int threads : {2, 3, 5}) {
    SCOPED_TRACE(testing::Message() << threads << " threads");
    const Batch batch = run_together(*load(threads), requests);
    for (size_t i = 0; i < requests.size(); ++i) {
      EXPECT_EQ(batch.outputs[i].tokens.size(), 8);
      expect_same_bits(batch.outputs[i], one_thread.outputs[i]);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Models, EqualityTest, testing::ValuesIn(subjects()), [](const auto& test) {
  const Subject& subject = test.param;
  return fmt::format("{}_{}{}", subject.architecture, cache_type_name(subject.cache),
                     subject.key_cache == subject.cache ? "" : "_with_q8_0_keys");
});

}  // namespace
}  // namespace ternd::test
