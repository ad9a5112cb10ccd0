#include <gtest/gtest.h>

#include <algorithm>
#include <tuple>

#include "tests/simulation/simulation.h"
#include "tests/support/toy_constraint.h"

namespace ternd::test {
namespace {

constexpr int kContext = 640;
constexpr int kClients = 60;

class RandomLoad {
 public:
  RandomLoad(const SimulationOptions& options, int tenants)
      : random_(options.seed),
        limits_(options.limits),
        copy_rate_(options.model.copy_rate),
        tenants_(tenants) {}

  void add_client(Simulation& simulation) {
    delay_ += below(4) == 0 ? 0 : below(100) / 10.0;
    requests_.push_back(request());
    Client& client = simulation.add(requests_.back(), delay_);
    if (below(6) == 0) client.cancels_at = delay_ + below(600) / 20.0;
    if (below(5) == 0) {
      client.stalls_every = 10 + below(100);
      client.stall_seconds = below(200) / 10.0;
    }
  }

 private:
  int below(int bound) { return static_cast<int>(random_() % bound); }

  // New, or the whole or a part of a recent conversation with more added.
  std::vector<Token> prompt() {
    std::vector<Token> tokens;
    if (!requests_.empty() && below(4) > 0) {
      const int back = below(std::min(4, static_cast<int>(requests_.size())));
      const GenerationRequest& earlier = requests_[requests_.size() - 1 - back];
      tokens = earlier.prompt;
      if (below(3) == 0) return tokens;
      for (const SampledToken& reply : expected_output(earlier, limits_, copy_rate_).tokens) {
        tokens.push_back(reply.token);
      }
      if (below(2) == 0) tokens.resize(below(static_cast<int>(tokens.size())));
    }
    const std::vector<Token> more = random_tokens(1 + below(150), random_());
    tokens.insert(tokens.end(), more.begin(), more.end());
    if (below(4) == 0 && tokens.size() > kPageTokens) {
      tokens.resize(page_start(static_cast<Position>(tokens.size())) + below(2));
    }
    if (tokens.size() > kContext) tokens.resize(below(2) == 0 ? kContext : 200);
    return tokens;
  }

  // Weights and groups change from one request to the next, as if by reloads.
  Owner owner() {
    return {.tenant = std::to_string(below(tenants_)),
            .weight = 1.0 + below(4),
            .user = std::to_string(below(2)),
            .cache_group = below(3) == 0 ? "group" : ""};
  }

  GenerationRequest request() {
    GenerationRequest request{.prompt = prompt(), .max_tokens = below(8) == 0 ? 0 : below(250)};
    request.sampling.seed = below(2);
    request.sampling.frequency_penalty = below(4) == 0 ? 0.5F : 0;
    if (below(4) == 0) request.end_tokens = {below(100)};
    request.top_logprobs = 0;
    request.score_prompt = below(6) == 0;
    request.reuse_cache = below(10) > 0;
    request.cache_scope = below(4) == 0 ? "other" : "";
    request.resume_points = {below(kContext)};
    if (request.max_tokens % 5 == 0) request.constraint = std::make_shared<ToyConstraint>();
    if (tenants_ > 1) request.owner = owner();
    return request;
  }

  std::mt19937 random_;
  RunnerLimits limits_;
  double copy_rate_;
  int tenants_;
  std::vector<GenerationRequest> requests_;
  double delay_ = 0;
};

void expect_prefix(const std::vector<SampledToken>& got, std::vector<SampledToken> expected,
                   bool whole) {
  if (!whole && got.size() < expected.size()) expected.resize(got.size());
  EXPECT_TRUE(got == expected);
}

// The longest prefix that any other client of its scope could have left in the cache.
int longest_shared(const Client& client, const std::deque<Client>& clients) {
  const std::vector<Token>& prompt = client.request.prompt;
  int longest = 0;
  for (const Client& other : clients) {
    if (&other == &client || other.request.cache_scope != client.request.cache_scope) continue;
    std::vector<Token> tokens = other.request.prompt;
    for (const SampledToken& reply : other.received.tokens) tokens.push_back(reply.token);
    const auto parting = std::mismatch(prompt.begin(), prompt.end(), tokens.begin(), tokens.end());
    longest = std::max(longest, static_cast<int>(parting.first - prompt.begin()));
  }
  return longest;
}

enum class Drafting { kNone, kLookup, kModel, kHead, kBlocks };

// A draft model's pool is tight as well, and need not be of the target's kind.
void add_drafter(Drafting drafting, SimulationOptions& options) {
  if (drafting == Drafting::kNone) return;
  const auto seed = static_cast<int>(options.seed);
  options.limits.verified_rows = seed % 2 == 0 ? 12 : 256;
  options.speculation = {.lookup = drafting == Drafting::kLookup || seed % 2 == 0,
                         .min_tokens = seed % 4 * 3};
  options.model.copy_rate = 0.8;
  options.drafter_machine = {0.003, 3e-4, 1, 1e-4, 0, 0};
  if (drafting == Drafting::kLookup) return;
  options.model.drafter = {.lanes = 2 + seed % 3,
                           .block_tokens = drafting == Drafting::kBlocks ? 4 : 1};
  if (drafting == Drafting::kHead) return;
  RunnerLimits pool{.state_pages = seed % 2,
                    .context = seed % 4 < 2 ? kContext : 256,
                    .step_tokens = 100,
                    .vocabulary = 100,
                    .lead_pages = seed % 5 % 2,
                    .tail_pages = seed % 5 % 2};
  pool.pages = pages_for_one_request(pool) + 3;
  options.model.drafter->pool = pool;
}

class RandomLoadTest : public testing::TestWithParam<std::tuple<int, int, Drafting, int>> {};

TEST_P(RandomLoadTest, EveryRequestFinishesWithTheOutputThatItHasAlone) {
  const auto [state_pages, seed, drafting, host_pages] = GetParam();
  // From the smallest pool allowed, up to one that holds about three sequences.
  RunnerLimits limits{.state_pages = state_pages,
                      .context = kContext,
                      .step_tokens = seed % 3 == 0 ? 50 : 256,
                      .vocabulary = 100,
                      .lead_pages = seed % 3,
                      .tail_pages = seed % 3 == 0 ? 0 : 1,
                      .host_pages = host_pages,
                      .host_copy_seconds = seed % 2 == 0 ? 0.001 : 0.04};
  limits.pages = pages_for_one_request(limits) + seed % 4 * (state_pages + 3);
  SimulationOptions options{.limits = limits,
                            .slots = 3 + seed % 5,
                            .machine = {.noise = 0.3, .outlier_rate = 0.002},
                            .seed = static_cast<uint32_t>(seed)};
  add_drafter(drafting, options);
  Simulation simulation(options);
  if (FakeDrafter* drafter = simulation.runner().drafter()) drafter->accuracy = 0.85;
  const int tenants = seed < 8 ? 1 : 3;
  RandomLoad load(options, tenants);
  for (int i = 0; i < kClients; ++i) load.add_client(simulation);
  while (simulation.step()) ASSERT_TRUE(simulation.scheduler().audit());

  int cancelled = 0;
  int64_t asked_tokens = 0;
  for (const Client& client : simulation.clients()) {
    const GenerationUpdate& got = client.received;
    const GenerationUpdate expected =
        expected_output(client.request, limits, options.model.copy_rate);
    const bool whole = got.finish != FinishReason::kCancelled;
    EXPECT_EQ(got.finish, whole ? expected.finish : FinishReason::kCancelled);
    expect_prefix(got.prompt_scores, expected.prompt_scores, whole);
    expect_prefix(got.tokens, expected.tokens, whole);
    const bool may_hit = client.request.reuse_cache && !client.request.score_prompt;
    EXPECT_LE(got.stats.cached_tokens, may_hit ? longest_shared(client, simulation.clients()) : 0);
    cancelled += whole ? 0 : 1;
    asked_tokens += std::ssize(client.request.prompt) + std::ssize(got.tokens);
  }

  const EngineStats stats = simulation.scheduler().stats();
  EXPECT_EQ(stats.running + stats.waiting, 0);
  EXPECT_EQ(stats.pages_in_use, 0);
  const int64_t rejected = stats.drafted_tokens - stats.accepted_tokens;
  EXPECT_LT(stats.computed_tokens - rejected, 2 * asked_tokens) << "it thrashes";
  EXPECT_EQ(stats.accepted_tokens > 0 && rejected > 0, drafting != Drafting::kNone);

  EXPECT_GT(cancelled, 0);
  EXPECT_GT(stats.preemptions, 0);
  // Tenants reorder the requests, and in so small a pool a snapshot may not last until its use.
  EXPECT_TRUE(stats.cache_hit_tokens > 0 || (tenants > 1 && state_pages > 0));
  EXPECT_GT(simulation.scheduler().cache().evictions(), 0);
  EXPECT_EQ(stats.host_tier.pages_in_use, 0);
  EXPECT_EQ(stats.host_tier.pages_loaded > 0 && stats.host_tier.pages_evicted > 0, host_pages > 0);
}

INSTANTIATE_TEST_SUITE_P(AttentionOnly, RandomLoadTest,
                         testing::Combine(testing::Values(0), testing::Range(0, 16),
                                          testing::Values(Drafting::kNone), testing::Values(0)));
INSTANTIATE_TEST_SUITE_P(Recurrent, RandomLoadTest,
                         testing::Combine(testing::Values(1, 3), testing::Range(0, 16),
                                          testing::Values(Drafting::kNone), testing::Values(0)));
INSTANTIATE_TEST_SUITE_P(Speculating, RandomLoadTest,
                         testing::Combine(testing::Values(0, 2), testing::Range(6, 10),
                                          testing::Values(Drafting::kLookup, Drafting::kModel,
                                                          Drafting::kHead, Drafting::kBlocks),
                                          testing::Values(0)));
INSTANTIATE_TEST_SUITE_P(HostTier, RandomLoadTest,
                         testing::Combine(testing::Values(0, 3), testing::Range(6, 10),
                                          testing::Values(Drafting::kNone),
                                          testing::Values(9, 40)));
INSTANTIATE_TEST_SUITE_P(HostTierSpeculating, RandomLoadTest,
                         testing::Combine(testing::Values(0, 2), testing::Values(7, 8),
                                          testing::Values(Drafting::kModel, Drafting::kHead),
                                          testing::Values(30)));

}  // namespace
}  // namespace ternd::test
