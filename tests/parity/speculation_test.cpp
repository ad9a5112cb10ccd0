// No drafter changes a token or a log-probability.

#include <gtest/gtest.h>

#include <future>

#include "engine/engine.h"
#include "engine/load/loader.h"
#include "tests/support/devices.h"
#include "tests/support/fake_runner.h"
#include "tests/support/lone_sequence.h"

namespace ternd::test {
namespace {

struct DraftedSubject {
  const char* name;
  const char* architecture;
  const char* variant;
  DraftKind kind;  // kNone for lookup
};

constexpr DraftedSubject kDraftedSubjects[] = {
    {"DenseLookup", "qwen3", "quiet", DraftKind::kNone},
    {"DenseDraftModel", "qwen3", "quiet", DraftKind::kModel},
    {"HybridLookup", "qwen35", "quiet", DraftKind::kNone},
    {"HybridDraftModel", "qwen35", "quiet", DraftKind::kModel},
    {"HybridMtp", "qwen35", "mtp-trained", DraftKind::kMtp},
    {"RotatedMixtureMtp", "qwen35moe", "mtp-trained+rotated", DraftKind::kMtp},
    {"WindowedDraftModel", "gemma4", "quiet", DraftKind::kModel},
};

// Greedy and sampled in turn. Each crosses a page boundary, and their limits fall at different
// places in a run of drafts.
std::vector<GenerationRequest> requests_to_draft_for() {
  std::vector<GenerationRequest> requests;
  for (uint32_t i = 0; i < 4; ++i) {
    GenerationRequest request{.prompt = random_tokens(static_cast<int>(20 + 31 * i), i),
                              .max_tokens = static_cast<int>(70 + i),
                              .top_logprobs = 3};
    if (i % 2 == 1) {
      request.sampling = {.temperature = 0.7F, .top_k = 3, .logit_bias = {{7, 1.0F}}, .seed = i};
    }
    if (i >= 2) {
      request.sampling.repeat_penalty = 1.02F;
      request.sampling.repeat_last_n = 8;
      request.sampling.frequency_penalty = 0.02F;
    }
    requests.push_back(request);
  }
  return requests;
}

// The engine waits after the first token until every request is in.
std::vector<GenerationUpdate> generate(Engine& engine,
                                       std::span<const GenerationRequest> requests) {
  std::promise<void> submitted;
  const auto wait = [all = submitted.get_future().share()] { all.wait(); };
  std::vector<Generation> generations;
  for (const GenerationRequest& request : requests) {
    generations.push_back(engine.submit(request, wait));
  }
  submitted.set_value();
  std::vector<GenerationUpdate> outputs;
  for (Generation& generation : generations) {
    GenerationUpdate& total = outputs.emplace_back();
    while (!total.finish) append(total, generation.wait());
  }
  return outputs;
}

class DraftEqualityTest : public testing::TestWithParam<std::tuple<DraftedSubject, CacheType>> {
 protected:
  Engine start_plain() const { return Engine(load(DraftKind::kNone), {}); }

  Engine start_drafting(int min_tokens, int max_tokens) const {
    return Engine(load(subject_.kind), {.speculation = {.lookup = subject_.kind == DraftKind::kNone,
                                                        .min_tokens = min_tokens,
                                                        .max_tokens = max_tokens}});
  }

  MemoryOptions memory{.context = 512,
                       .key_type = std::get<1>(GetParam()),
                       .value_type = std::get<1>(GetParam()),
                       .cache_tokens = 16384,
                       .slots = 8};

 private:
  std::unique_ptr<Runner> load(DraftKind kind) const {
    const LoadOptions options{
        .devices = test::on_cpu(),
        .memory = memory,
        .speculation = {.kind = kind, .file = kind == DraftKind::kModel ? &draft_.file() : nullptr},
        .calibrate = false};
    return load_model(target_.file(), options).runner;
  }

  DraftedSubject subject_ = std::get<0>(GetParam());
  TinyFile target_{subject_.architecture, "q8_0", subject_.variant};
  TinyFile draft_{subject_.architecture, "q8_0", "quiet+shallow"};
};

TEST_P(DraftEqualityTest, AloneInABatchAndInTheNextTurn) {
  std::vector<GenerationRequest> requests = requests_to_draft_for();
  Engine plain = start_plain();
  const std::vector<GenerationUpdate> expected = generate(plain, requests);

  Engine alone = start_drafting(4, 4);
  GenerationStats totals[2];  // greedy, sampled
  for (size_t i = 0; i < requests.size(); ++i) {
    const GenerationUpdate got = generate(alone, {&requests[i], 1}).front();
    EXPECT_EQ(std::ssize(got.tokens), requests[i].max_tokens);
    EXPECT_TRUE(got.tokens == expected[i].tokens) << "request " << i << " alone";
    totals[i % 2].drafted_tokens += got.stats.drafted_tokens;
    totals[i % 2].accepted_tokens += got.stats.accepted_tokens;
  }
  for (const GenerationStats& total : totals) {
    EXPECT_GT(total.accepted_tokens, 0);
    EXPECT_LT(total.accepted_tokens, total.drafted_tokens);
  }

  Engine batched = start_drafting(2, kMaxDraftTokens);
  const std::vector<GenerationUpdate> together = generate(batched, requests);
  for (size_t i = 0; i < requests.size(); ++i) {
    EXPECT_TRUE(together[i].tokens == expected[i].tokens) << "request " << i << " in a batch";
  }
  const EngineStats stats = batched.stats();
  EXPECT_GT(stats.segments, 2 * stats.steps);
  EXPECT_GT(stats.accepted_tokens, 0);
  EXPECT_LT(stats.accepted_tokens, stats.drafted_tokens);

  // This reads the pages, and any recurrent state, that verifying steps left in the cache.
  GenerationRequest next_turn = requests.back();
  for (const SampledToken& reply : expected.back().tokens) next_turn.prompt.push_back(reply.token);
  next_turn.max_tokens = 12;
  const GenerationUpdate got = generate(batched, {&next_turn, 1}).front();
  EXPECT_GT(got.stats.cached_tokens, std::ssize(requests.back().prompt));
  EXPECT_TRUE(got.tokens == generate(plain, {&next_turn, 1}).front().tokens);
}

TEST_P(DraftEqualityTest, WithTheRarerSamplers) {
  GenerationRequest request = requests_to_draft_for().back();
  request.sampling.rare = {
      .top_n_sigma = 3, .typical_p = 0.95F, .xtc_probability = 0.2F, .dynatemp_range = 0.5F};
  request.sampling.dry = {.multiplier = 0.05F, .base = 1.1F, .allowed_length = 1};
  request.sampling.reports_after_sampling = true;
  Engine plain = start_plain();
  // The prompt gains its own reply, so that lookup and DRY have something to find.
  const GenerationUpdate first_try = generate(plain, {&request, 1}).front();
  for (const SampledToken& reply : first_try.tokens) request.prompt.push_back(reply.token);
  Engine drafting = start_drafting(3, 3);
  const GenerationUpdate got = generate(drafting, {&request, 1}).front();
  EXPECT_TRUE(got.tokens == generate(plain, {&request, 1}).front().tokens);
  EXPECT_GT(got.stats.accepted_tokens, 0);
  EXPECT_LT(got.stats.accepted_tokens, got.stats.drafted_tokens);
}

// Both are admitted, and they outgrow the pool together.
TEST_P(DraftEqualityTest, AfterAPause) {
  memory.cache_tokens = memory.context = 3 * kPageTokens + 1;
  memory.slots = 2;
  std::vector<GenerationRequest> requests = requests_to_draft_for();
  requests.resize(2);
  for (GenerationRequest& request : requests) {
    request.prompt = random_tokens(kPageTokens - 4, request.sampling.seed);
    request.max_tokens = 2 * kPageTokens - 16;
  }
  Engine drafting = start_drafting(2, 2);
  const std::vector<GenerationUpdate> got = generate(drafting, requests);
  EXPECT_GT(drafting.stats().preemptions, 0);
  EXPECT_GT(drafting.stats().accepted_tokens, 0);

  Engine plain = start_plain();
  for (size_t i = 0; i < requests.size(); ++i) {
    EXPECT_TRUE(got[i].tokens == generate(plain, {&requests[i], 1}).front().tokens) << i;
  }
}

INSTANTIATE_TEST_SUITE_P(Drafters, DraftEqualityTest,
                         testing::Combine(testing::ValuesIn(kDraftedSubjects),
                                          testing::Values(CacheType::kF16, CacheType::kTurbo3)),
                         [](const auto& test) {
                           return std::string(std::get<0>(test.param).name) + "_" +
                                  std::string(cache_type_name(std::get<1>(test.param)));
                         });

}  // namespace
}  // namespace ternd::test
