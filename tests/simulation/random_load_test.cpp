#include <gtest/gtest.h>

#include <algorithm>
#include <array>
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
        tenants_(tenants),
        has_pictures_(options.projector.has_value()) {}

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
  std::vector<Token> prompt(std::vector<MediaSpan>& media) {
    std::vector<Token> tokens;
    if (!requests_.empty() && below(4) > 0) {
      const int back = below(std::min(4, static_cast<int>(requests_.size())));
      const GenerationRequest& earlier = requests_[requests_.size() - 1 - back];
      tokens = earlier.prompt;
      media = earlier.media;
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

  // Drops the spans that no longer fit, and may replace one picture and add others. There are only
  // a few pictures, so each also turns up at other places.
  void change_pictures(GenerationRequest& request) {
    std::vector<MediaSpan>& media = request.media;
    const auto length = static_cast<Position>(request.prompt.size());
    std::erase_if(media, [&](const MediaSpan& span) { return span.end() >= length; });
    if (!media.empty() && below(5) == 0)
      media.back().digest.back() = static_cast<uint8_t>(below(3));
    while (below(2) == 0) {
      const int picture = below(6);
      const Position first =
          std::max(media.empty() ? 0 : media.back().end(), length - 1 - below(200));
      const int rows = 1 + picture * (std::min(limits_.step_tokens, 150) - 1) / 5;
      if (first + rows < length) media.push_back(fake_span(picture, first, rows));
    }
    request.score_prompt = request.score_prompt && media.empty();
  }

  // Weights and groups change from one request to the next, as if by reloads.
  Owner owner() {
    return {.tenant = std::to_string(below(tenants_)),
            .weight = 1.0 + below(4),
            .user = std::to_string(below(2)),
            .cache_group = below(3) == 0 ? "group" : ""};
  }

  GenerationRequest request() {
    GenerationRequest request;
    request.prompt = prompt(request.media);
    request.max_tokens = below(8) == 0 ? 0 : below(250);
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
    if (has_pictures_) change_pictures(request);
    return request;
  }

  std::mt19937 random_;
  RunnerLimits limits_;
  double copy_rate_;
  int tenants_;
  bool has_pictures_;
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

SimulationOptions tight_pool(int state_pages, bool has_window, int seed, Drafting drafting,
                             int host_pages) {
  // From the smallest pool allowed, up to one that holds about three sequences.
  RunnerLimits limits{.state_pages = state_pages,
                      .context = kContext,
                      .step_tokens = seed % 3 == 0 ? 50 : 256,
                      .vocabulary = 100,
                      .lead_pages = seed % 3,
                      .tail_pages = seed % 3 == 0 ? 0 : 1,
                      .host_pages = host_pages,
                      .host_copy_seconds = seed % 2 == 0 ? 0.001 : 0.04};
  if (has_window) {
    limits.window_tokens = std::array{1, 64, 100, 129}[seed % 4];
    limits.window_pages = 1 + seed % 3;
  }
  limits.pages = pages_for_one_request(limits) + seed % 4 * (snapshot_pages(limits) + 3);
  SimulationOptions options{.limits = limits,
                            .slots = 3 + seed % 5,
                            .machine = {.noise = 0.3, .outlier_rate = 0.002},
                            .seed = static_cast<uint32_t>(seed)};
  add_drafter(drafting, options);
  return options;
}

// After a restart, a request may also hit what it left on the disk itself.
void run_random_load(Simulation& simulation, const SimulationOptions& options, int tenants,
                     bool is_restart = false) {
  const RunnerLimits& limits = options.limits;
  if (FakeDrafter* drafter = simulation.runner().drafter()) drafter->accuracy = 0.85;
  RandomLoad load(options, tenants);
  for (int i = 0; i < (options.disk != nullptr ? kClients / 2 : kClients); ++i)
    load.add_client(simulation);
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
    cancelled += whole ? 0 : 1;
    asked_tokens += std::ssize(client.request.prompt) + std::ssize(got.tokens);
    const bool may_hit = client.request.reuse_cache && !client.request.score_prompt;
    if (may_hit && is_restart) continue;
    EXPECT_LE(got.stats.cached_tokens, may_hit ? longest_shared(client, simulation.clients()) : 0);
  }

  const EngineStats stats = simulation.scheduler().stats();
  EXPECT_EQ(stats.running + stats.waiting, 0);
  EXPECT_EQ(stats.pages_in_use, 0);
  const int64_t rejected = stats.drafted_tokens - stats.accepted_tokens;
  EXPECT_LT(stats.computed_tokens - rejected, 2 * asked_tokens) << "it thrashes";
  EXPECT_GT(cancelled, 0);
  EXPECT_EQ(stats.host_tier.pages_in_use, 0);
}

class RandomLoadTest : public testing::TestWithParam<std::tuple<int, int, Drafting, int>> {};

TEST_P(RandomLoadTest, EveryRequestFinishesWithTheOutputThatItHasAlone) {
  const auto [state_pages, seed, drafting, host_pages] = GetParam();
  const SimulationOptions options = tight_pool(state_pages, false, seed, drafting, host_pages);
  const int tenants = seed < 8 ? 1 : 3;
  Simulation simulation(options);
  run_random_load(simulation, options, tenants);

  const EngineStats stats = simulation.scheduler().stats();
  const int64_t rejected = stats.drafted_tokens - stats.accepted_tokens;
  EXPECT_EQ(stats.accepted_tokens > 0 && rejected > 0, drafting != Drafting::kNone);

  EXPECT_GT(stats.preemptions, 0);
  // Tenants reorder the requests, and in so small a pool a snapshot may not last until its use.
  EXPECT_TRUE(stats.cache_hit_tokens > 0 || (tenants > 1 && state_pages > 0));
  EXPECT_GT(simulation.scheduler().cache().evictions(), 0);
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

enum class Layers { kFull, kRecurrent, kSliding };
enum class Pictures { kNone, kCausal, kJoined };
enum class Disk { kNone, kSound, kSlow, kFaulty };

// The seed also chooses a RAM tier, a drafter and the number of tenants.
class RichLoadTest : public testing::TestWithParam<std::tuple<Layers, Pictures, Disk, int>> {
 protected:
  static SimulationOptions options_for(FakeDisk& disk) {
    const auto [layers, pictures, kind, seed] = GetParam();
    const Drafting drafting = std::array{Drafting::kNone, Drafting::kHead, Drafting::kNone,
                                         Drafting::kLookup, Drafting::kModel}[seed % 5];
    SimulationOptions options =
        tight_pool(layers == Layers::kRecurrent ? 2 : 0, layers == Layers::kSliding, seed, drafting,
                   seed % 2 * 30);
    options.limits.layers = 6;
    options.limits.joins_media = pictures == Pictures::kJoined;
    if (pictures != Pictures::kNone) options.projector = {.lanes = 1 + seed % 2};
    if (kind == Disk::kNone) return options;
    options.disk = &disk;
    options.limits.disk_slots = seed % 2 == 0 ? 6 : 24;
    options.limits.host_copy_seconds = 0.001;
    disk.seconds_per_page = kind == Disk::kSlow ? 0.15 : 0.002;
    if (kind == Disk::kFaulty)
      disk.faults = {
          .failed_writes = 0.03, .damaged_reads = 0.1, .stalls = 0.003, .outages = 0.003};
    return options;
  }
};

TEST_P(RichLoadTest, EveryRequestFinishesWithTheOutputThatItHasAlone) {
  const auto [layers, pictures, kind, seed] = GetParam();
  FakeDisk disk;
  const SimulationOptions options = options_for(disk);
  const int tenants = seed % 3 == 0 ? 1 : 3;
  Simulation simulation(options);
  run_random_load(simulation, options, tenants);
  const EngineStats stats = simulation.scheduler().stats();
  EXPECT_GT(simulation.scheduler().cache().evictions(), 0);
  EXPECT_EQ(stats.pictures.encoded > 0 && stats.pictures.cached > 0, pictures != Pictures::kNone);
  EXPECT_FALSE(simulation.scheduler().is_saving());
  if (kind == Disk::kNone) return;

  Simulation restarted(options);
  run_random_load(restarted, options, tenants, /*is_restart=*/true);
  EXPECT_GT(restarted.scheduler().stats().disk_hit_tokens, 0);
  EXPECT_EQ(disk.failed_reads > 0, kind == Disk::kFaulty);
  EXPECT_EQ(disk.repeated_writes, 0);
}

INSTANTIATE_TEST_SUITE_P(Windows, RichLoadTest,
                         testing::Combine(testing::Values(Layers::kSliding),
                                          testing::Values(Pictures::kNone),
                                          testing::Values(Disk::kNone), testing::Range(3, 11)));
INSTANTIATE_TEST_SUITE_P(Pictures, RichLoadTest,
                         testing::Combine(testing::Values(Layers::kFull, Layers::kRecurrent,
                                                          Layers::kSliding),
                                          testing::Values(Pictures::kCausal, Pictures::kJoined),
                                          testing::Values(Disk::kNone), testing::Values(5, 6, 8)));
INSTANTIATE_TEST_SUITE_P(Disks, RichLoadTest,
                         testing::Combine(testing::Values(Layers::kFull, Layers::kRecurrent,
                                                          Layers::kSliding),
                                          testing::Values(Pictures::kNone),
                                          testing::Values(Disk::kSound, Disk::kSlow, Disk::kFaulty),
                                          testing::Values(2, 11)));
INSTANTIATE_TEST_SUITE_P(Everything, RichLoadTest,
                         testing::Combine(testing::Values(Layers::kRecurrent, Layers::kSliding),
                                          testing::Values(Pictures::kCausal, Pictures::kJoined),
                                          testing::Values(Disk::kFaulty), testing::Values(1, 14)));

}  // namespace
}  // namespace ternd::test
