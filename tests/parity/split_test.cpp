// With a second CPU back end in the GPU's place, no placement may change a bit.

#include <gtest/gtest.h>

#include "engine/model/model_runner.h"
#include "kernels/cpu/cpu_backend.h"
#include "tests/support/placed_model.h"

namespace ternd::test {
namespace {

constexpr CacheType kPlain = CacheType::kF16;
constexpr CacheType kTurbo = CacheType::kTurbo3;

const PlacedSubject kSplitSubjects[] = {
    {"Whole", "qwen3", "Q8_0", "quiet", kTurbo, Guesser::kLookup},
    {"TiedHead", "llama", "Q8_0", "tied-head", kPlain, Guesser::kNone, 2},
    {"OnlyTheHead", "qwen35", "Q8_0", "quiet", kTurbo, Guesser::kLookup, 1},
    {"NoAttentionOnTheCpu", "qwen35", "PQ2_0", "rotated+quiet", kTurbo, Guesser::kDraftModel, 2},
    {"BothKindsOnEach", "qwen35", "Q8_0", "layers-4+mtp-trained", kTurbo, Guesser::kMtp, 3},
    {"OnlyTheHeads", "qwen35", "Q8_0", "mtp-trained", kPlain, Guesser::kMtp, 1},
    {"Experts", "qwen3moe", "Q4_K", "fused-experts", kPlain, Guesser::kNone, {}, 1},
    {"LayersAndExperts", "qwen35moe", "PQ2_0", "mtp-trained+rotated", kPlain, Guesser::kMtp, 2, 99},
    {"WindowsOnEach", "gemma3", "Q8_0", "quiet", kTurbo, Guesser::kDraftModel, 3},
    {"SharedCache", "gemma4", "Q8_0", "shared-cache+layer-inputs", kTurbo, Guesser::kNone, 5},
    {"SharedCacheOnTheCpu", "gemma4", "Q8_0", "shared-cache+layer-inputs", kPlain, Guesser::kNone,
     3},
    {"NormedExperts", "gemma4", "Q8_0", "experts", kPlain, Guesser::kNone, 3, 2},
    {"BiasedExperts", "gpt-oss", "MXFP4", "plain", kPlain, Guesser::kNone, {}, 1},
};

class SplitTest : public testing::TestWithParam<PlacedSubject> {
 protected:
  const PlacedModel model_{GetParam()};
  const std::shared_ptr<Backend> stand_in_ = cpu::make_backend(cpu::fastest_kernels(), 1);
};

TEST_P(SplitTest, ABatchHasTheBitsOfTheCpu) {
  const std::vector requests{scored(greedy(70, 30, 1)), sampled(5, 20, 2), greedy(50, 40, 3)};
  const BatchRun split =
      run_together(*model_.load(stand_in_).runner, requests, model_.speculation());
  expect_same_bits(split, run_together(*model_.load(nullptr).runner, requests));
  if (GetParam().guesser == Guesser::kNone) return;
  EXPECT_GT(split.stats.accepted_tokens, 0);
  EXPECT_LT(split.stats.accepted_tokens, split.stats.drafted_tokens);
}

TEST_P(SplitTest, ConversationsComeBackFromTheRamTier) {
  const std::vector conversations{greedy(70, 8, 1), sampled(60, 8, 2), greedy(80, 8, 3)};
  expect_same_bits(model_.rotate_through_ram(stand_in_, conversations),
                   run_two_turns(*model_.load(nullptr).runner, conversations));
}

class ResidualRecorder final : public StepObserver {
 public:
  void read_residual(int layer, Rows residual, Backend& device) override {
    EXPECT_EQ(layer, std::ssize(residuals));
    device.download(residual.buffer,
                    residuals.emplace_back(size_t{1} * residual.count * residual.width));
  }
  void follow(std::span<const Segment> /*segments*/) override {}
  void accept(std::span<const Segment> /*segments*/, std::span<const int> /*rows*/) override {}

  std::vector<std::vector<float>> residuals;
};

TEST_P(SplitTest, AnObserverReadsEveryLayerWhereverItRuns) {
  const auto observe = [](const LoadedModel& model) {
    ResidualRecorder recorder;
    dynamic_cast<ModelRunner&>(*model.runner).attach(nullptr, &recorder);
    LoneSequence(*model.runner).step(parity_prompt(5));
    EXPECT_EQ(recorder.residuals.size(), model.spec.layers.size() + 1);
    return recorder.residuals;
  };
  const auto whole = observe(model_.load(nullptr));
  EXPECT_TRUE(whole.front() != whole.back());
  EXPECT_TRUE(observe(model_.load(stand_in_)) == whole);
}

INSTANTIATE_TEST_SUITE_P(Placements, SplitTest, testing::ValuesIn(kSplitSubjects),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace ternd::test
