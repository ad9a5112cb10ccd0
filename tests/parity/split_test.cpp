// With more CPU back ends in the GPUs' places, no placement may change a bit.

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
    on_several({"TwoCards", "llama", "Q8_0", "tied-head+quiet", kTurbo, Guesser::kLookup}, {1, 2}),
    on_several({"CardsWithADraft", "llama", "Q8_0", "quiet", kPlain, Guesser::kDraftModel}, {1, 2}),
    on_several({"ThreeCards", "qwen35", "Q8_0", "layers-4+mtp-trained", kTurbo, Guesser::kMtp},
               {1, 2, 2}),
    on_several({"CardsWithWindows", "gemma4", "Q8_0", "shared-cache+layer-inputs"}, {1, 4}),
    on_several({"CardsAndTheCpu", "qwen35moe", "Q8_0", "layers-4+mtp-trained", kPlain,
                Guesser::kMtp, 4, 3},
               {1, 3}),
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
  bool reads(int /*layer*/) const override { return true; }
  void read_residual(int layer, int first_row, Rows residual, Backend& device) override {
    if (first_row == 0) residuals.emplace_back();
    std::vector<float>& values = residuals.at(layer);
    EXPECT_EQ(values.size(), size_t{1} * first_row * residual.width);
    const size_t count = size_t{1} * residual.count * residual.width;
    values.resize(values.size() + count);
    device.download(residual.buffer, std::span(values).last(count));
    chunks += layer == 0 ? 1 : 0;
  }
  void follow(std::span<const Segment> /*segments*/) override {}
  void accept(std::span<const Segment> /*segments*/, std::span<const int> /*rows*/) override {}

  std::vector<std::vector<float>> residuals;
  int chunks = 0;
};

TEST_P(SplitTest, AnObserverReadsEveryLayerWhereverItRuns) {
  const auto observe = [](const LoadedModel& model) {
    ResidualRecorder recorder;
    dynamic_cast<ModelRunner&>(*model.runner).attach(nullptr, &recorder);
    LoneSequence(*model.runner).step(parity_prompt(100));  // enough work to be cut
    EXPECT_EQ(recorder.chunks > 1, model.runner->limits().pipelined_stages > 1);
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
