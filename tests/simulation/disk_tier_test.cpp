#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <optional>

#include "engine/engine.h"
#include "tests/simulation/engine_reading.h"
#include "tests/simulation/simulation.h"

namespace ternd::test {
namespace {

struct SnapshotKind {
  const char* name;
  int state_pages;
  int window_pages;
};

class DiskTierTest : public testing::TestWithParam<SnapshotKind> {
 protected:
  static constexpr int kTurn = 20 * kPageTokens;

  // The pool holds one request, and no snapshot beside the longest.
  static RunnerLimits limits(int context) {
    RunnerLimits limits{.state_pages = GetParam().state_pages,
                        .context = context,
                        .step_tokens = 256,
                        .vocabulary = 100,
                        .lead_pages = 1,
                        .tail_pages = 1,
                        .host_copy_seconds = 0.002,
                        .window_tokens = GetParam().window_pages > 0 ? 128 : 0,
                        .window_pages = GetParam().window_pages,
                        .disk_slots = 32};
    limits.pages = pages_for_one_request(limits);
    return limits;
  }

  Simulation& restart(int context = 2 * kTurn, int slots = 8) {
    return simulation.emplace(
        SimulationOptions{.limits = limits(context), .slots = slots, .disk = &disk});
  }

  // Leaves a turn on the disk, and returns the next.
  GenerationRequest stored_turn() {
    return next_turn(serve_alone(restart(), of_tenant(request_of(kTurn - 70, 80), "agent")), 10);
  }

  EngineStats stats() const { return simulation->scheduler().stats(); }
  static bool has_snapshots() { return GetParam().state_pages + GetParam().window_pages > 0; }

  FakeDisk disk;
  std::optional<Simulation> simulation;
};

TEST_P(DiskTierTest, ATurnIsWrittenOnceAndOutlivesARestart) {
  GenerationRequest turn = stored_turn();
  turn.max_tokens = 1;
  const int writes = disk.writes;
  EXPECT_EQ(cached_of(restart(), turn), kTurn);
  EXPECT_EQ(stats().disk_hit_tokens, kTurn);
  EXPECT_EQ(stats().tenants.front().cache_hit_tokens, kTurn);
  EXPECT_EQ(cached_of(*simulation, turn), kTurn);
  EXPECT_EQ(stats().disk_hit_tokens, kTurn) << "the pool has it now";
  EXPECT_EQ(disk.writes, writes);
  EXPECT_EQ(disk.repeated_writes, 0);
  EXPECT_EQ(cached_of(restart(), of_tenant(turn, "other")), 0);
}

TEST_P(DiskTierTest, ATurnOutlivesEvictionByTheRequestQueuedBehindIt) {
  restart(kTurn + kPageTokens, /*slots=*/1);
  const Client& first = simulation->add(request_of(kTurn + 1, 5, 1));
  serve_alone(*simulation, request_of(kTurn + 1, 5, 2));
  EXPECT_EQ(cached_of(*simulation, next_turn(first, 10)), kTurn);
  EXPECT_EQ(stats().disk_hit_tokens, kTurn);
}

TEST_P(DiskTierTest, AQuestionAboutTheMiddleOfADocumentDoesNotStartFromZero) {
  const GenerationRequest document = request_of(5000, 1);
  serve_alone(restart(12000), document);
  const int expected = has_snapshots() ? 4096 : page_start(4500);
  EXPECT_EQ(cached_of(*simulation, diverging(document, 4500, 1)), expected);
  EXPECT_EQ(disk.reads, GetParam().state_pages + 2 * GetParam().window_pages)
      << "the pool has the pages";
  EXPECT_EQ(cached_of(restart(12000), diverging(document, 4300, 2)), has_snapshots() ? 4096 : 4288);
}

TEST_P(DiskTierTest, OthersRunAndKeepTheirStepTimeWhileASequenceReads) {
  const GenerationRequest turn = stored_turn();
  disk.seconds_per_page = 0.2;
  restart(2 * kTurn, /*slots=*/2);
  const Client& stream = simulation->add(of_tenant(request_of(10, 120, 2), "stream"));
  const Client& reader = simulation->add(turn, 1);
  const Client& third = simulation->add(of_tenant(request_of(2, 2, 3), "third"), 2);
  finish_and_check(*simulation);
  EXPECT_EQ(reader.received.stats.cached_tokens, kTurn);
  EXPECT_GT(reader.token_times.front(), 5);
  EXPECT_LT(third.token_times.back(), 3) << "the reader holds no slot";
  EXPECT_LE(longest_gap(stream), simulation->steps().front().limit_seconds() + 0.11);
}

TEST_P(DiskTierTest, ATenantsCrowdOfLongReadsHoldsUpNoOtherTenant) {
  const auto stored = [this](int tokens, uint32_t seed, const std::string& tenant) {
    GenerationRequest request = of_tenant(request_of(tokens + 1, 1, seed), tenant);
    serve_alone(restart(4 * kTurn), request);
    return request;
  };
  const std::array crowd{stored(3 * kTurn, 1, "crowd"), stored(3 * kTurn, 2, "crowd"),
                         stored(3 * kTurn, 3, "crowd")};
  const GenerationRequest brief = stored(2 * kPageTokens, 4, "other");
  disk.seconds_per_page = 0.1;
  restart(12 * kTurn, /*slots=*/2);
  for (const GenerationRequest& request : crowd) simulation->add(request);
  const Client& reader = simulation->add(brief, 1);
  const Client& newcomer = simulation->add(of_tenant(request_of(2, 1, 5), "third"), 2);
  finish_and_check(*simulation);
  EXPECT_EQ(reader.received.stats.cached_tokens, 2 * kPageTokens);
  EXPECT_LT(reader.token_times.front(), 7) << "the crowd's first two take 12 s";
  EXPECT_LT(newcomer.token_times.front(), 3);
  const std::deque<Client>& clients = simulation->clients();
  EXPECT_GT(clients[2].token_times.front(), clients[1].token_times.front() + 3)
      << "the third is read after them";
}

TEST_P(DiskTierTest, ARequestDoesNotWaitForALongReadOfWhichItSharesLittle) {
  const GenerationRequest conversation = request_of(3 * kTurn + 1, 1);
  serve_alone(restart(4 * kTurn), conversation);
  disk.seconds_per_page = 0.3;
  const Client& reader = restart(8 * kTurn).add(conversation);
  const Client& brief = simulation->add(diverging(conversation, kPageTokens + 2), 1);
  finish_and_check(*simulation);
  EXPECT_GT(reader.token_times.front(), 18);
  EXPECT_LT(brief.token_times.front(), 10);
}

TEST_P(DiskTierTest, SeveralChoicesReadItOnce) {
  const GenerationRequest turn = stored_turn();
  cached_of(restart(4 * kTurn), turn);
  const int reads = disk.reads;
  restart(4 * kTurn);
  for (int choice = 0; choice < 3; ++choice) simulation->add(turn);
  finish_and_check(*simulation);
  EXPECT_EQ(disk.reads, 2 * reads);
}

TEST_P(DiskTierTest, NothingIsReadWhereComputingIsFaster) {
  const GenerationRequest turn = stored_turn();
  disk.claimed_seconds = 2;  // a page is computed in one
  serve_alone(restart(), request_of(200, 1, 2));
  EXPECT_EQ(cached_of(*simulation, turn), 0);
  EXPECT_EQ(disk.reads, 0);
}

TEST_P(DiskTierTest, ADiskThatHangsOrCrawlsIsGivenUp) {
  const GenerationRequest turn = stored_turn();
  const double cold = simulation->now();
  disk.claimed_seconds = 0.001;
  for (const double seconds : {4.0, 1000.0}) {
    serve_alone(restart(), request_of(200, 1, 2));
    disk.seconds_per_page = seconds;
    const Client& client = serve_alone(*simulation, turn);
    EXPECT_EQ(client.received.stats.cached_tokens, 0);
    EXPECT_LT(client.token_times.front() - client.arrives_at, seconds > 5 ? cold + 6 : 2.2 * cold);
  }
}

TEST_P(DiskTierTest, AnyOneDamagedPageIsAMissAndIsWrittenAgain) {
  const GenerationRequest turn = stored_turn();
  const auto whole = disk.pages;
  int shorter = 0;
  for (size_t victim = 0; victim < whole.size(); victim += 3) {
    disk.pages = whole;
    const Client& client = restart().add(turn);
    simulation->step();  // the reads have begun
    disk.pages.erase(std::next(whole.begin(), static_cast<int64_t>(victim))->first);
    finish_and_check(*simulation);
    shorter += client.received.stats.cached_tokens < kTurn ? 1 : 0;
    EXPECT_GE(cached_of(restart(), turn), kTurn);
  }
  EXPECT_GT(shorter, 3);
}

TEST_P(DiskTierTest, AnEngineThatEndsSavesEvenAnUnfinishedTurn) {
  const double clock = 0;
  disk.seconds_per_page = 0;
  const RunnerLimits roomy = limits(2 * kTurn);
  const GenerationRequest request = request_of(kTurn - 2, kTurn);
  const auto run = [&](const GenerationRequest& asked) {
    FakeStore store(disk, roomy.disk_slots, clock);
    std::optional<Engine> engine;
    engine.emplace(std::make_unique<FakeRunner>(roomy, FakeOptions{.store = &store}),
                   EngineOptions{.unread_tokens = 8});
    Generation generation = engine->submit(asked);
    await_stats(*engine, [](const EngineStats& stats) { return stats.generated_tokens == 8; });
    engine.reset();
    return generation.poll();
  };
  const Client unfinished{.request = request, .received = run(request)};
  const GenerationRequest turn = next_turn(unfinished, 10);
  const GenerationUpdate update = run(turn);
  EXPECT_EQ(update.stats.cached_tokens, kTurn);
  std::vector<SampledToken> expected = expected_output(turn, roomy).tokens;
  expected.resize(8);
  EXPECT_TRUE(update.tokens == expected);
}

INSTANTIATE_TEST_SUITE_P(Models, DiskTierTest,
                         testing::Values(SnapshotKind{"Full", 0, 0},
                                         SnapshotKind{"Recurrent", 3, 0},
                                         SnapshotKind{"Sliding", 0, 2}),
                         [](const auto& test) { return test.param.name; });

}  // namespace
}  // namespace ternd::test
