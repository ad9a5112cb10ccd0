// What the expert cache copies, and when. model_test.cpp compares its results.

#include "engine/model/expert_cache.h"

#include <gtest/gtest.h>

#include <random>

#include "kernels/checks/tools.h"
#include "kernels/cuda/cuda_backend.h"
#include "tests/emulator/control.h"
#include "tests/support/errors.h"
#include "tests/support/generations.h"
#include "tests/support/lone_sequence.h"

namespace ternd::test {
namespace {

// Routes made-up tokens through four layers. No kernel runs.
class ExpertTraffic : public testing::Test {
 protected:
  static constexpr int kLayers = 4;
  static constexpr int kExperts = 32;
  static constexpr int kUsed = 2;
  static constexpr int kKept = 8;
  static constexpr int kWidth = 256;
  static constexpr ExpertPart kPart{WeightType::kQ8_0, kWidth, kWidth};
  static constexpr int64_t kExpertBytes = int64_t{3} * kWidth * kWidth / 32 * 34;

  ExpertTraffic() {
    emulator::settings().skips_kernels = true;
    cache_.fill_slots();
    matrix_.rows = kExperts * kWidth;
  }
  void TearDown() override { emulator::reset(); }

  static ExpertCachePlan plan() {
    ExpertCachePlan plan{.experts = kExperts, .kept = kKept, .buffers = 2};
    for (int layer = 0; layer < kLayers; ++layer) {
      plan.layers.push_back({layer, kUsed, {kPart, kPart, kPart}});
    }
    return plan;
  }

  // Each token takes two neighbours, of which `choices` has the first.
  void run_layer(int layer, const std::vector<int>& choices) {
    std::vector<float> values;
    for (const int choice : choices) {
      for (int expert = 0; expert < kExperts; ++expert) {
        values.push_back(expert == choice || expert == choice + 1 ? 1 : 0);
      }
    }
    const Rows logits = logits_.slice(0, static_cast<int>(choices.size()));
    const Rows rows = rows_.slice(0, logits.count);
    gpu_->upload(logits.buffer, values);
    cache_.fetch(layer, logits);
    cache_.add_experts({rows}, {matrix_, matrix_, matrix_, kExperts, kUsed}, logits, rows);
    gpu_->finish();
  }

  // Nine tokens in ten take one of the four pairs from `first_hot` on. The others take any pair.
  double hit_rate(int first_hot, int tokens) {
    const ExpertCacheStats before = cache_.stats();
    for (int token = 0; token < tokens; ++token) {
      const bool is_hot = random_() % 10 != 0;
      const auto pair = static_cast<int>(random_() % (is_hot ? kKept / 2 : kExperts / 2));
      run_layer(0, {(is_hot ? first_hot : 0) + 2 * pair});
    }
    return static_cast<double>(cache_.stats().hits - before.hits) / (kUsed * tokens);
  }

  static std::vector<int> every_pair() {
    std::vector<int> choices;
    for (int expert = 0; expert < kExperts; expert += 2) choices.push_back(expert);
    return choices;
  }

  std::unique_ptr<Backend> gpu_ = cuda::make_backend(0);
  ExpertCache cache_{*gpu_, plan()};
  Matrix matrix_ = gpu_->allocate_matrix(kPart.type, Backend::kUploadRows, kWidth);
  Rows logits_ = checks::allocate_rows(*gpu_, kExperts, kExperts);
  Rows rows_ = checks::allocate_rows(*gpu_, kExperts, kWidth);
  std::mt19937 random_{1};
};

// The best fixed choice would hit 0.9 + 0.1 * 8 / 32 = 92.5% of the time.
TEST_F(ExpertTraffic, TheMostUsedExpertsAreKeptAndFollowAChangeOfTopic) {
  hit_rate(24, 50);
  EXPECT_GT(hit_rate(24, 500), 0.9);
  hit_rate(8, 300);
  EXPECT_GT(hit_rate(8, 500), 0.9);
  EXPECT_EQ(cache_.stats().copied_bytes, cache_.stats().misses * kExpertBytes);
}

TEST_F(ExpertTraffic, APromptDoesNotEvictWhatStreamsUse) {
  hit_rate(24, 200);
  run_layer(0, every_pair());
  run_layer(0, {0, 2, 4, 6, 8, 10});
  const int64_t misses = cache_.stats().misses;
  run_layer(0, {24, 26, 28, 30});
  EXPECT_EQ(cache_.stats().misses, misses);
}

TEST_F(ExpertTraffic, APromptsLayerFetchesTheNextOnesExpertsButNotTheLasts) {
  constexpr int64_t kLayerBytes = (kExperts - kKept) * kExpertBytes;
  const int layers_copied[kLayers] = {2, 3, 3, 4};
  for (int layer = 0; layer < kLayers; ++layer) {
    run_layer(layer, every_pair());
    EXPECT_EQ(cache_.stats().copied_bytes, layers_copied[layer] * kLayerBytes) << layer;
  }
}

TEST_F(ExpertTraffic, AStepThatNeedsFewExpertsCopiesOnlyThose) {
  for (int layer = 0; layer < kLayers; ++layer) run_layer(layer, std::vector(kExperts, 20));
  EXPECT_EQ(cache_.stats().copied_bytes, kLayers * kUsed * kExpertBytes);
}

// This is what lets the other tests show that no wait is missing.
TEST_F(ExpertTraffic, TheEmulatorDelaysACopyUntilItIsAwaited) {
  const Rows row = checks::upload_rows(*gpu_, std::vector<float>{1}, 1);
  const Buffer ram = gpu_->allocate_host(row.bytes());
  gpu_->upload(ram, std::vector<float>{2});
  gpu_->finish();
  gpu_->start_copy(ram, row.buffer, row.bytes());
  EXPECT_EQ(checks::download_rows(*gpu_, row).front(), 1);
  gpu_->await_copies();
  EXPECT_EQ(checks::download_rows(*gpu_, row).front(), 2);
}

class ExpertCacheModel : public testing::Test {
 protected:
  static constexpr int kChunk = 16;
  static constexpr int64_t kExpertBytes = int64_t{3} * 256 * 256 / 32 * 34;

  void TearDown() override { emulator::reset(); }

  // Each of the two layers keeps 2 of its 6 experts.
  LoadedModel load(const std::shared_ptr<Backend>& gpu) const {
    return load_model(
        file_.file(),
        {.devices = on_gpu(gpu, {.step_tokens = kChunk}),
         .memory = {.context = 512, .cache_tokens = 512, .expert_cache_bytes = 8 * kExpertBytes},
         .rehearse = false});
  }

  const TinyFile file_{"qwen3moe", "Q8_0", "plain"};
};

// The last layer computes only the last row, which has 3 experts.
TEST_F(ExpertCacheModel, APromptsExpertsAreCopiedOnceForEightChunks) {
  const LoadedModel model = load(cuda::make_backend(0));
  EXPECT_EQ(run_together(*model.runner, {greedy(16 * kChunk, 1, 1)}).stats.steps, 2);
  const int64_t copied = model.runner->expert_cache_stats().copied_bytes;
  EXPECT_GE(copied, (2 * 4 + 1) * kExpertBytes);
  EXPECT_LE(copied, (2 * 4 + 3) * kExpertBytes);
}

TEST_F(ExpertCacheModel, DecodingWaitsOnceALayerAndRunsAsGraphs) {
  const LoadedModel model = load(cuda::make_backend(0));
  run_together(*model.runner, {greedy(1, 4, 1)});
  emulator::counters() = {};
  const int64_t steps = run_together(*model.runner, {greedy(1, 10, 2)}).stats.steps;
  const emulator::Counters& counted = emulator::counters();
  EXPECT_EQ(counted.synchronizations, steps * (2 + 1));
  EXPECT_EQ(counted.graph_launches, steps * (2 + 1));
  EXPECT_EQ(counted.graph_updates + counted.kernel_launches + counted.allocations, 0);
}

TEST_F(ExpertCacheModel, RamThatCannotBePinnedIsAnError) {
  const std::shared_ptr<Backend> gpu = cuda::make_backend(0);
  emulator::settings().pinnable_bytes = kExpertBytes;
  EXPECT_THAT([&] { load(gpu); }, FailsWith("the system refuses to pin"));
}

TEST_F(ExpertCacheModel, ABackEndWithoutItIsRefusedByName) {
  EXPECT_THAT([&] { load(on_cpu().front().backend); },
              FailsWith("engine.expert_cache is not supported on CPU"));
}

}  // namespace
}  // namespace ternd::test
