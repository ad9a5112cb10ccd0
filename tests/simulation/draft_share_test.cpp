#include <gtest/gtest.h>

#include "tests/simulation/model_pairs.h"

namespace ternd::test {
namespace {

// Every row of a small model costs as much as the first.
const ModelPair kSmallModels{
    "SmallModel", {0.004, 0.002, 1, 5e-4, 1e-6, 1e-7}, {4e-4, 2e-4, 1, 1e-4, 1e-7, 1e-8}};

// Its reply is one token over and over, so every guess at it is right.
class OneTokenConstraint final : public Constraint {
 public:
  std::unique_ptr<ConstraintCursor> start() const override { return std::make_unique<Cursor>(); }

 private:
  struct Cursor final : ConstraintCursor {
    std::span<const uint64_t> allowed() override { return mask; }
    bool advance(Token token) override { return token == 0; }
    void rewind(int) override {}

    std::array<uint64_t, 2> mask{1, 0};
  };
};

GenerationRequest owned_by(const Owner& owner, GenerationRequest request) {
  request.owner = owner;
  request.cache_scope = owner.tenant;
  return request;
}

GenerationRequest looping(const Owner& owner, Token token) {
  GenerationRequest request = owned_by(owner, {.prompt = {1, 2, token}, .max_tokens = 6000});
  request.constraint = std::make_shared<OneTokenConstraint>();
  return request;
}

class DraftShares : public testing::TestWithParam<ModelPair> {
 protected:
  struct Speeds {
    double neighbour = 0;
    double other = 0;
  };

  DraftShares() { options.machine.noise = options.drafter_machine.noise = 0.1; }

  // In tokens a second, while the neighbour generates.
  Speeds speeds(const SimulationOptions& chosen,
                const std::vector<GenerationRequest>& others) const {
    Simulation simulation(chosen);
    if (FakeDrafter* drafter = simulation.runner().drafter()) drafter->accuracy = accuracy;
    for (const GenerationRequest& request : others) simulation.add(request);
    const Client& other = simulation.clients().front();
    while (other.token_times.size() < 100) simulation.step();
    GenerationRequest request = owned_by(neighbour, request_of(40, 300, 99));
    request.prompt.back() = 99;
    const Client& client = simulation.add(request);
    while (!client.received.finish) simulation.step();
    EXPECT_FALSE(other.received.finish);
    const auto speed = [&, start = client.token_times.front()](const Client& each) {
      const auto tokens =
          std::ranges::count_if(each.token_times, [&](double at) { return at > start; });
      return static_cast<double>(tokens) / (simulation.now() - start);
    };
    return {speed(client), speed(other)};
  }

  // Over their speeds without speculation.
  Speeds speedups(const std::vector<GenerationRequest>& others) {
    SimulationOptions plain_options = options;
    plain_options.speculation.max_tokens = 0;
    const Speeds plain = speeds(plain_options, others);
    const Speeds drafted = speeds(options, others);
    const Speeds ratios{drafted.neighbour / plain.neighbour, drafted.other / plain.other};
    RecordProperty("neighbour", std::to_string(ratios.neighbour));
    RecordProperty("other", std::to_string(ratios.other));
    return ratios;
  }

  void use_draft_model() {
    options.speculation.lookup = false;
    options.model.drafter = DrafterLimits{.pool = kVerifyingLimits, .lanes = 8};
  }

  SimulationOptions options{.limits = kVerifyingLimits,
                            .machine = GetParam().target,
                            .speculation = {.lookup = true},
                            .drafter_machine = GetParam().drafter};
  Owner neighbour{"neighbour"};
  double accuracy = 1;
};

TEST_P(DraftShares, ATenantThatLoopsStillGainsAndItsNeighbourLosesLittle) {
  const Speeds ratios = speedups({looping({"loop"}, 1)});
  EXPECT_GT(ratios.neighbour, 0.8);
  EXPECT_GT(ratios.other, 1.05);
}

TEST_P(DraftShares, NeitherWeightNorManyStreamsTakeMoreFromTheNeighbour) {
  const Owner heavy{"loop", 10};
  EXPECT_GT(speedups({looping(heavy, 1), looping(heavy, 2), looping(heavy, 3)}).neighbour, 0.8);
}

TEST_P(DraftShares, AnEndUserIsANeighbourToo) {
  neighbour = {"team", 1, "neighbour"};
  EXPECT_GT(speedups({looping({"team", 1, "loop"}, 1)}).neighbour, 0.8);
}

TEST_P(DraftShares, ADraftModelsPassesCountToo) {
  use_draft_model();
  options.model.drafter->pool->vocabulary = 99;  // so it cannot read the neighbour's prompt
  EXPECT_GT(speedups({looping({"loop"}, 1)}).neighbour, 0.8);
}

TEST_P(DraftShares, TenantsWithEquallyGoodDraftsGainAboutAsMuchAsOne) {
  use_draft_model();
  accuracy = 0.8;
  const Speeds together = speedups({owned_by(neighbour, request_of(40, 6000))});
  const Speeds apart = speedups({owned_by({"other"}, request_of(40, 6000))});
  EXPECT_GT(apart.neighbour + apart.other, 0.9 * (together.neighbour + together.other));
}

INSTANTIATE_TEST_SUITE_P(Machines, DraftShares,
                         testing::Values(kSmallModels, kModelPairs[0], kModelPairs[1],
                                         kModelPairs[2]),
                         [](const auto& test) { return std::string(test.param.name); });

// The neighbour has no match to offer in many steps, so its part is less than half.
TEST(DraftRows, ThoseThatAreScarceGoByShare) {
  SimulationOptions options{.limits = kVerifyingLimits,
                            .machine = kModelPairs[2].target,
                            .speculation = {.lookup = true},
                            .model = {.copy_rate = 0.9}};
  options.limits.verified_rows = 12;
  Simulation simulation(options);
  const Client& loop = simulation.add(looping({"loop"}, 1));
  const Client& client = simulation.add(owned_by({"neighbour"}, request_of(200, 400)));
  while (!client.received.finish) simulation.step();
  EXPECT_GT(client.received.stats.drafted_tokens, loop.received.stats.drafted_tokens / 4);
}

SimulationOptions with_three_drafts(int pool_pages, int lanes) {
  RunnerLimits pool = kVerifyingLimits;
  pool.pages = pool_pages;
  return {.limits = kVerifyingLimits,
          .machine = kModelPairs[2].target,
          .speculation = {.min_tokens = 3, .max_tokens = 3},
          .model = {.drafter = DrafterLimits{.pool = pool, .lanes = lanes}},
          .drafter_machine = kModelPairs[2].drafter};
}

TEST(DraftPool, AFloodLeavesANeighbourItsPrefix) {
  Simulation simulation(with_three_drafts(20, 8));
  const auto rows_read = [&](const char* tenant, uint32_t seed) {
    const size_t first = simulation.steps().size();
    simulation.add(owned_by({tenant}, request_of(400, 40, seed)));
    finish_and_check(simulation);
    int rows = 0;
    for (const StepRecord& step : std::span(simulation.steps()).subspan(first))
      rows += step.pass_rows;
    return rows;
  };
  EXPECT_GT(rows_read("neighbour", 1), 400);
  for (uint32_t seed = 2; seed < 8; ++seed) EXPECT_GT(rows_read("flood", seed), 400);
  EXPECT_LT(rows_read("neighbour", 1), kPageTokens + 40);
}

TEST(DraftPool, TheTenantsTakeTurnsAtTheLanes) {
  Simulation simulation(with_three_drafts(400, 2));
  for (uint32_t seed = 1; seed < 4; ++seed)
    simulation.add(owned_by({"many"}, request_of(10, 900, seed)));
  const Client& client = simulation.add(owned_by({"neighbour"}, request_of(100, 100)), 0.2);
  finish_and_check(simulation);
  EXPECT_GT(client.received.stats.accepted_tokens, 60);
}

}  // namespace
}  // namespace ternd::test
