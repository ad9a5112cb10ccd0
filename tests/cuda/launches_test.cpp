// How many launches the steps of full-size models take, and how they run. The kernels are skipped.

#include <gtest/gtest.h>

#include <cstdlib>
#include <random>
#include <set>

#include "engine/commands/bench/synthetic_model.h"
#include "engine/model/model_runner.h"
#include "kernels/cuda/cuda_backend.h"
#include "kernels/cuda/launcher.h"
#include "kernels/operation.h"
#include "tests/cuda/cards.h"
#include "tests/support/full_size.h"
#include "tests/support/placed_model.h"

namespace ternd::test {
namespace {

class Launches : public testing::Test {
 protected:
  Launches() {
    kRtx3090Ti.emulate();
    emulator::settings().skips_kernels = true;
  }
  void TearDown() override { emulator::reset(); }

  static int64_t count_launches(Runner& runner, Position first) {
    emulator::counters() = {};
    run_blank_step(runner, first, 1);
    return emulator::counters().kernel_launches + emulator::counters().launches_in_graphs;
  }
};

// Gives each stream a text that repeats, with changes at random, and counts the steps.
class RepeatingRunner final : public Runner {
 public:
  explicit RepeatingRunner(Runner& model) : model_(model) {}

  const RunnerLimits& limits() const override { return model_.limits(); }
  void accept(std::span<const int> rows) override { model_.accept(rows); }
  Drafter* drafter() override { return model_.drafter(); }

  void submit(const StepPlan& plan) override {
    results_.clear();
    size_t rows = 0;
    for (const Segment& segment : plan.segments) {
      rows += segment.tokens.size();
      for (const SampleRequest& sample : segment.samples) {
        const bool repeats = random_() % (sample.position / 100 % 3 == 0 ? 4 : 24) != 0;
        results_.push_back(
            {.token = static_cast<Token>(repeats ? sample.position % 37 : random_() % 200)});
      }
    }
    const emulator::Counters before = emulator::counters();
    model_.submit(plan);
    if (plan.segments.size() < 4 || steps == kSteps) return;
    ++steps;
    step_rows.insert(rows);
    if (emulator::counters().kernel_launches > before.kernel_launches) return;
    ++graph_steps;
    updated_steps += emulator::counters().graph_updates > before.graph_updates ? 1 : 0;
  }

  std::span<const SampledToken> collect() override {
    model_.collect();
    return results_;
  }

  static constexpr int kSteps = 2000;  // of all four streams
  int steps = 0;
  int graph_steps = 0;
  int updated_steps = 0;
  std::set<size_t> step_rows;

 private:
  Runner& model_;
  std::minstd_rand random_;
  std::vector<SampledToken> results_;
};

void expect_drafts_to_replay_graphs(Runner& model, const SpeculationOptions& speculation) {
  RepeatingRunner runner(model);
  const int reply_tokens = std::min(model.limits().context - 50, 4000);
  for (int round = 0; runner.steps < RepeatingRunner::kSteps; ++round) {
    std::vector<GenerationRequest> requests;
    for (int stream = 0; stream < 4; ++stream)
      requests.push_back(greedy(20, reply_tokens, 4 * round + stream));
    run_together(runner, requests, speculation);
  }
  testing::Test::RecordProperty("graph_steps", runner.graph_steps);
  testing::Test::RecordProperty("updated_steps", runner.updated_steps);
  testing::Test::RecordProperty("sizes", static_cast<int>(runner.step_rows.size()));
  EXPECT_GE(runner.step_rows.size(), 8);
  EXPECT_GE(runner.graph_steps, 0.95 * RepeatingRunner::kSteps);
}

TEST_F(Launches, Bonsai2DecodesInAtMost350AndItsDraftsReplayGraphs) {
  const auto runner = full_size_runner("bonsai2-27b:pq2_0", cuda::make_backend(0));
  for (const Position depth : {5, 100'000}) {
    const int64_t launches = count_launches(*runner, depth);
    RecordProperty("launches", std::to_string(launches));
    EXPECT_GE(launches, 64 * 4);
    EXPECT_LE(launches, 350) << "at depth " << depth;
  }
  expect_drafts_to_replay_graphs(*runner, {.lookup = true});
}

TEST_F(Launches, AnExpertLayerTakesAtMostFour) {
  const std::shared_ptr<Backend> gpu = cuda::make_backend(0);
  const auto runner = full_size_runner("qwen36-35b-a3b:q4_k_m", gpu);
  std::vector<OperationTime> profile;
  gpu->set_profile(&profile);
  const int64_t all = count_launches(*runner, 5);

  // A layer's last three operations are its router, its experts and its shared expert's output.
  int layers = 0;
  int64_t counted = 0;
  for (size_t i = 0; i < profile.size(); ++i) {
    counted += profile[i].launches;
    if (profile[i].operation.shape.kind != OperationKind::kExperts) continue;
    ++layers;
    EXPECT_EQ(profile[i - 1].operation.shape.rows, 2 * 512 + 16 + 1);
    EXPECT_EQ(profile[i + 1].operation.shape.columns, 512);
    EXPECT_LE(profile[i - 1].launches + profile[i].launches + profile[i + 1].launches, 4);
  }
  EXPECT_EQ(layers, 40);
  EXPECT_EQ(counted, all);
}

TEST_F(Launches, AnMtpHeadsDraftsReplayGraphs) {
  const PlacedModel model({"Mtp", "qwen35", "PQ2_0", "mtp", CacheType::kF16, Guesser::kMtp});
  expect_drafts_to_replay_graphs(*model.load(cuda::make_backend(0)).runner, {.lookup = true});
}

TEST_F(Launches, StartEarlyOnlyFromSm90) {
  const PlacedModel model({"Dense", "llama", "Q8_0", "plain"});
  for (const Card& card : kCards) {
    card.emulate();
    const LoadedModel loaded = model.load(cuda::make_backend(0));
    const int64_t launches = count_launches(*loaded.runner, 5);
    // All but the first, and each layer's attention.
    EXPECT_EQ(emulator::counters().early_launches,
              card.architecture >= 90 ? launches - 1 - loaded.spec.layer_count() : 0)
        << card;
  }
}

TEST_F(Launches, TheDriverIsToldToLoadEveryKernelAtOnce) {
  EXPECT_STREQ(std::getenv("CUDA_MODULE_LOADING"), "EAGER");
}

class CostlyGraphs : public Launches, public testing::WithParamInterface<bool> {
 protected:
  CostlyGraphs() {
    emulator::settings().graph_bytes_per_launch = 64 << 10;
    emulator::settings().keeps_graph_memory = GetParam();
  }

  // Hundreds of shapes, each often enough to be worth a graph. Gives the least free memory.
  int64_t run_many_shapes(Runner& runner) const {
    int64_t least_free = INT64_MAX;
    for (int step = 0; step < 900; ++step) {
      run_blank_step(runner, 0, 1 + step % 300);
      least_free = std::min(least_free, gpu_->free_bytes().value());
    }
    return least_free;
  }

  LoadedModel load(std::optional<int64_t> reserve) const {
    emulator::settings().memory_bytes = 1 << 30;
    return load_model(file_.file(), {.devices = on_gpu(gpu_),
                                     .memory = {.context = 512, .reserve_bytes = reserve}});
  }

  const TinyFile file_{"llama", "Q8_0", "layers-4"};
  const std::shared_ptr<Backend> gpu_ = cuda::make_backend(0);
};

TEST_P(CostlyGraphs, StayWithinTheirBudgetAndKeepRunning) {
  const LoadedModel model = load(std::nullopt);
  const int64_t free_at_start = gpu_->free_bytes().value();
  emulator::counters() = {};
  const int64_t taken = free_at_start - run_many_shapes(*model.runner);
  EXPECT_GE(taken, cuda::Launcher::kGraphBytes);
  EXPECT_LE(taken, cuda::Launcher::kGraphBytes + (8 << 20));
  EXPECT_GE(emulator::counters().graph_launches, 890);
}

TEST_P(CostlyGraphs, CannotFailAStepEvenWithNoReserve) {
  const LoadedModel model = load(0);
  EXPECT_LT(gpu_->free_bytes().value(), 1 << 20);
  emulator::counters() = {};
  run_many_shapes(*model.runner);
  EXPECT_GT(emulator::counters().kernel_launches, 0);
}

// Steps of one token have fewer launches than the others, so no graph in the full cache suits them.
TEST_P(CostlyGraphs, ThatHaveGoneStaleMakeRoomForAnotherOutline) {
  const LoadedModel model = load(std::nullopt);
  run_many_shapes(*model.runner);
  const auto alternate = [&](int steps) {
    emulator::counters() = {};
    for (int step = 0; step < steps; ++step)
      run_blank_step(*model.runner, step % 2 == 0 ? 0 : 20000, 1);
    return emulator::counters().graph_updates;
  };
  EXPECT_GT(alternate(1100), 100);
  EXPECT_EQ(alternate(10), 0);
}

INSTANTIATE_TEST_SUITE_P(, CostlyGraphs, testing::Bool(), [](const auto& run) {
  return run.param ? "KeptByTheDriver" : "FreedByTheDriver";
});

TEST_F(Launches, GraphsGiveWayToAnAllocation) {
  emulator::settings().graph_bytes_per_launch = 64 << 10;
  const PlacedModel model({"Dense", "llama", "Q8_0", "plain"});
  const std::shared_ptr<Backend> gpu = cuda::make_backend(0);
  const LoadedModel loaded = model.load(gpu);
  const int64_t free_without_graphs = gpu->free_bytes().value();
  for (int turn = 0; turn < 2; ++turn) run_blank_step(*loaded.runner, 0, 1);
  ASSERT_LT(gpu->free_bytes().value(), free_without_graphs);
  EXPECT_NO_THROW(gpu->allocate(free_without_graphs));
}

}  // namespace
}  // namespace ternd::test
