// Whole models on the emulated GPU, through the real scheduler.

#include <gtest/gtest.h>

#include <cstdlib>

#include "engine/commands/bench/synthetic_model.h"
#include "kernels/cuda/cuda_backend.h"
#include "tests/emulator/control.h"
#include "tests/support/errors.h"
#include "tests/support/placed_model.h"

namespace ternd::test {
namespace {

// TERND_CHECKS, as for the kernels, adds the slow ones.
std::vector<PlacedSubject> with_slow(std::vector<PlacedSubject> quick,
                                     std::initializer_list<PlacedSubject> slow) {
  const char* asked = std::getenv("TERND_CHECKS");
  if (asked != nullptr && std::string_view(asked) != "quick") quick.insert(quick.end(), slow);
  return quick;
}

std::vector<PlacedSubject> batched_subjects() {
  using enum CacheType;
  using enum Guesser;
  return with_slow(
      {{"DenseTurboLookup", "qwen3", "Q8_0", "quiet", kTurbo3, kLookup},
       {"TernaryHybridMtp", "qwen35", "PQ2_0", "rotated+mtp-trained", kF16, kMtp},
       {"HybridExpertsInFloats", "qwen35moe", "F32", "plain"},
       {"ExpertsPartlyInRam", "qwen3moe", "Q4_K", "plain", kQ8_0, kNone, {}, 1},
       {"SplitDenseDraft", "llama", "Q4_0", "quiet", kF16, kDraftModel, 2},
       {"Gemma4Turbo",
        "gemma4",
        "Q8_0",
        "experts+layer-inputs+shared-cache+head-512+quiet",
        kTurbo3,
        kLookup,
        {},
        {},
        false},
       {"GptOss", "gpt-oss", "MXFP4", "plain", kQ8_0}},
      {{"DenseMixedTypes", "qwen2", "mixed", "layers-4"},
       {"DenseLowBitTypes", "llama", "mixed-low-bit", "tied-head", kTurbo4, kNone, 2},
       {"ExpertsOfTiniestTypes", "qwen3moe", "mixed-iq2-iq1", "plain"},
       {"Gemma3InFloats", "gemma3", "F32", "plain"},
       {"Gemma4InFloats", "gemma4", "F32", "experts+layer-inputs+shared-cache+head-512"},
       {"GptOssInFloats", "gpt-oss", "F32", "plain"},
       {"SplitGptOssTurboDraft", "gpt-oss", "MXFP4", "quiet", kTurbo3, kDraftModel, 2},
       {"BonsaiTurbo", "qwen35", "PTQ1_0", "rotated-1024+quiet", kTurbo3, kLookup},
       {"HybridDraft", "qwen35", "Q8_0", "quiet", kTurbo2, kDraftModel},
       {"HybridExpertsTurboMtp", "qwen35moe", "Q4_K", "mtp-trained", kTurbo3, kMtp},
       {"SplitHybridTurboMtp", "qwen35", "PQ2_0", "rotated+layers-4+mtp-trained", kTurbo3, kMtp, 3},
       {"SplitWithExpertsInRam", "qwen35moe", "PQ2_0", "rotated+quiet", kF16, kLookup, 2, 2},
       with_cache_of(8,
                     {"CachedExpertsTurboMtp", "qwen35moe", "Q4_K", "mtp-trained", kTurbo3, kMtp}),
       with_cache_of(8, {"SplitCachedExpertsDraft", "gpt-oss", "MXFP4", "layers-4+quiet", kF16,
                         kDraftModel, 4}),
       {"OnlyTheHead", "qwen35", "Q8_0", "quiet", kTurbo3, kLookup, 1}});
}

std::vector<PlacedSubject> rotating_subjects() {
  using enum CacheType;
  using enum Guesser;
  return with_slow(
      {{"SplitHybridTurbo", "qwen35", "PQ2_0", "rotated", kTurbo3, kNone, 2, {}, false}},
      {{"Dense", "llama", "Q8_0", "plain"},
       {"HybridMtp", "qwen35", "PQ2_0", "rotated+mtp-trained", kTurbo3, kMtp},
       {"HybridExpertsDraft", "qwen35moe", "Q4_K", "quiet", kF16, kDraftModel},
       with_cache_of(8, {"CachedExpertsMtp", "qwen35moe", "Q4_K", "mtp-trained", kF16, kMtp})});
}

std::vector<PlacedSubject> dealt_subjects() {
  using enum CacheType;
  using enum Guesser;
  return with_slow(
      {on_several({"TwoDraft", "llama", "Q8_0", "quiet", kF16, kDraftModel}, {1, 2})},
      {on_several({"ThreeHybridTurboMtp", "qwen35", "PQ2_0", "rotated+layers-4+mtp-trained",
                   kTurbo3, kMtp},
                  {1, 2, 2}),
       on_several({"ThreeInFloats", "qwen2", "F32", "layers-4+tied-head"}, {2, 1, 2}),
       on_several(
           {"TwoWithWindows", "gemma4", "Q8_0", "shared-cache+layer-inputs+quiet", kQ8_0, kLookup},
           {1, 4}),
       on_several(with_cache_of(8, {"TwoWithExpertCaches", "qwen35moe", "Q4_K", "layers-4+quiet",
                                    kF16, kLookup}),
                  {2, 3}),
       on_several({"TwoAndTheCpu", "qwen35moe", "Q4_K", "layers-4+quiet", kF16, kLookup, 4, 2},
                  {1, 3})});
}

class EmulatedGpu : public testing::Test {
 protected:
  EmulatedGpu() { emulator::settings().order = emulator::Order::kShuffled; }
  void TearDown() override { emulator::reset(); }
};

class EmulatedModel : public EmulatedGpu, public testing::WithParamInterface<PlacedSubject> {
 protected:
  EmulatedModel() { emulator::settings().hides_memory = true; }

  const PlacedModel model_{GetParam()};
};

class BatchedModel : public EmulatedModel {};

TEST_P(BatchedModel, MatchesTheCpuAndHasTheSameBitsAlone) {
  const LoadedModel gpu = model_.load(cuda::make_backend(0));
  model_.expect_like_cpu_and_same_alone(gpu);
  EXPECT_EQ(emulator::counters().pageable_copies, 0);
  if (GetParam().gpu_layers != 1) {
    EXPECT_GT(emulator::counters().graph_launches, 0);
  }
}

INSTANTIATE_TEST_SUITE_P(, BatchedModel, testing::ValuesIn(batched_subjects()),
                         testing::PrintToStringParamName());

class RotatingModel : public EmulatedModel {};

TEST_P(RotatingModel, ConversationsComeBackFromRamWithTheSameBits) {
  model_.expect_same_bits_from_ram([] { return cuda::make_backend(0); });
}

INSTANTIATE_TEST_SUITE_P(, RotatingModel, testing::ValuesIn(rotating_subjects()),
                         testing::PrintToStringParamName());

// The cards differ in their memory, their multiprocessors and their shared memory.
class UnequalCards : public EmulatedGpu {
 protected:
  UnequalCards() {
    emulator::settings().hides_memory = true;
    emulator::settings().more_cards = {{int64_t{3} << 30, 3, 90},
                                       {int64_t{2} << 30, 7, 86, 64 << 10}};
  }

  static std::shared_ptr<Backend> open(int card) { return cuda::make_backend(card); }
};

class ModelOnCards : public UnequalCards, public testing::WithParamInterface<PlacedSubject> {
 protected:
  static std::shared_ptr<Backend> open_last() {
    return open(static_cast<int>(GetParam().shares.size()) - 1);
  }

  const PlacedModel model_{GetParam(), open};
};

TEST_P(ModelOnCards, MatchesTheCpuAndHasTheSameBitsAlone) {
  model_.expect_like_cpu_and_same_alone(model_.load(open_last()));
  EXPECT_EQ(emulator::counters().pageable_copies, 0);
}

TEST_P(ModelOnCards, ConversationsComeBackFromRamWithTheSameBits) {
  model_.expect_same_bits_from_ram(open_last);
}

INSTANTIATE_TEST_SUITE_P(, ModelOnCards, testing::ValuesIn(dealt_subjects()),
                         testing::PrintToStringParamName());

TEST_F(UnequalCards, EachKeepsItsReserveAndTheLargerHasMoreLayers) {
  emulator::settings().skips_kernels = true;
  emulator::settings().memory_bytes = 1 << 30;
  emulator::settings().more_cards[0].memory_bytes = 1800 << 20;
  const TinyFile file("llama", "Q8_0", "layers-4");
  const LoadedModel model = load_model(file.file(), {.devices = on_cards(open, {0, 0})});
  EXPECT_EQ(model.device,
            "1 layer on Emulated GPU (cuda:0, sm_86), 3 on Emulated GPU (cuda:1, sm_90)");
  EXPECT_EQ(model.tuning.size(), 2U);
  EXPECT_NEAR(model.backends[0]->free_bytes().value(), 512 << 20, 8 << 20);
  EXPECT_NEAR(model.backends[1]->free_bytes().value(), 520 << 20, 64 << 20);
}

std::vector<PlacedSubject> expert_subjects() {
  using enum CacheType;
  using enum Guesser;
  return with_slow({{"HybridMtp", "qwen35moe", "Q4_K", "layers-4+mtp-trained", kF16, kMtp}},
                   {{"Biased", "gpt-oss", "MXFP4", "layers-4+quiet", kQ8_0, kLookup},
                    {"Scaled", "gemma4", "Q8_0", "experts+layers-4"},
                    {"FusedAndRotated", "qwen3moe", "PQ2_0", "layers-4+fused-experts+rotated"},
                    {"Codebooks", "qwen3moe", "mixed-iq2-iq1", "layers-4"},
                    {"OddWidthHalves", "gpt-oss", "F16", "layers-4+width-288"}});
}

class CachedExperts : public EmulatedGpu, public testing::WithParamInterface<PlacedSubject> {};

// Of the 4 layers' 6 experts, these sizes keep none, then some with one buffer, then with two.
TEST_P(CachedExperts, EverySizeGivesTheBitsOfAModelThatFits) {
  const std::vector requests{scored(greedy(10, 4, 1)), sampled(2, 7, 2)};
  const BatchRun resident =
      run_together(*PlacedModel(GetParam()).load(cuda::make_backend(0)).runner, requests);
  for (const int size : {6, 12, 18}) {
    SCOPED_TRACE(size);
    const PlacedModel model(with_cache_of(size, GetParam()));
    const LoadedModel gpu = model.load(cuda::make_backend(0));
    expect_same_bits(run_together(*gpu.runner, requests, model.speculation()), resident);
    const ExpertCacheStats stats = gpu.runner->expert_cache_stats();
    EXPECT_GT(stats.misses, 0);
    EXPECT_EQ(stats.hits > 0, size > 6);
  }
  EXPECT_EQ(emulator::counters().pageable_copies, 0);
}

INSTANTIATE_TEST_SUITE_P(, CachedExperts, testing::ValuesIn(expert_subjects()),
                         testing::PrintToStringParamName());

class DecodingModel : public EmulatedModel {};

// The first step of a shape runs as plain launches. The others here reach into a new page.
TEST_P(DecodingModel, AStepIsOneGraphLaunchAndOneSynchronization) {
  const LoadedModel gpu = model_.load(cuda::make_backend(0));
  const LoneSequence sequence(*gpu.runner);
  const std::vector<Token> text = parity_prompt(kPageTokens + 2);
  const SampleRequest sample{.temperature = 0.8F, .top_k = 40, .top_p = 0.95F};
  const auto step = [&](Position first, int rows) {
    const StepPlan plan{
        .segments = {sequence.segment(first, std::span(text).subspan(first, rows), {&sample, 1})}};
    gpu.runner->submit(plan);
    gpu.runner->collect();
  };
  constexpr Position kPrompt = kPageTokens - 3;
  step(0, kPrompt);
  step(kPrompt, 1);

  for (Position position = kPrompt + 1; position < std::ssize(text); ++position) {
    SCOPED_TRACE(position);
    emulator::counters() = {};
    step(position, 1);
    const emulator::Counters& counted = emulator::counters();
    EXPECT_EQ(counted.graph_launches, 1);
    EXPECT_EQ(counted.kernel_launches, 0);
    EXPECT_EQ(counted.synchronizations, 1);
    EXPECT_EQ(counted.allocations, 0);
  }
}

INSTANTIATE_TEST_SUITE_P(, DecodingModel,
                         testing::Values(PlacedSubject{"Bonsai2",
                                                       "qwen35",
                                                       "PQ2_0",
                                                       "rotated-1024",
                                                       CacheType::kTurbo3,
                                                       Guesser::kLookup,
                                                       {},
                                                       {},
                                                       false},
                                         PlacedSubject{"ExpertsWithMtp", "qwen35moe", "Q4_K", "mtp",
                                                       CacheType::kF16, Guesser::kMtp}),
                         testing::PrintToStringParamName());

TEST_F(EmulatedGpu, AFaultWhileLoadingIsAnError) {
  const PlacedModel model({"Dense", "llama", "Q8_0", "plain"});
  const std::shared_ptr<Backend> gpu = cuda::make_backend(0);
  emulator::settings().failing_synchronization = emulator::counters().synchronizations + 1;
  EXPECT_THAT([&] { model.load(gpu); }, FailsWith("the GPU failed while the model was loading"));
}

TEST_F(EmulatedGpu, MemoryThatVanishesWhileLoadingIsAnError) {
  const TinyFile file("llama", "Q8_0", "plain");
  const LoadOptions options{.devices = on_gpu(cuda::make_backend(0)), .on_progress = [](double) {
                              emulator::settings().memory_bytes = 1 << 20;
                            }};
  EXPECT_THAT([&] { load_model(file.file(), options); },
              FailsWith("memory ran out while the model was loading"));
}

TEST_F(EmulatedGpu, ThePoolIsSizedFromWhatTheWeightsLeave) {
  const TinyFile file("llama", "Q8_0", "plain");
  emulator::settings().memory_bytes = 1 << 30;
  const std::shared_ptr<Backend> gpu = cuda::make_backend(0);
  const auto lose_memory = [](double) { emulator::settings().memory_bytes = 800 << 20; };
  const LoadedModel model =
      load_model(file.file(), {.devices = on_gpu(gpu), .on_progress = lose_memory});
  EXPECT_NEAR(gpu->free_bytes().value(), 512 << 20, 64 << 20);
}

TEST_F(EmulatedGpu, ThePoolLeavesMoreOfACardThatDrivesADisplay) {
  const TinyFile file("llama", "Q8_0", "plain");
  emulator::settings().memory_bytes = int64_t{3} << 30;
  emulator::settings().drives_display = true;
  emulator::settings().skips_kernels = true;
  const std::shared_ptr<Backend> gpu = cuda::make_backend(0);
  const DeviceInfo info = choose_device(parse_device("cuda")).device.info;
  const LoadedModel model = load_model(file.file(), {.devices = on_gpu(gpu, info)});
  EXPECT_NEAR(gpu->free_bytes().value(), 1280 << 20, 8 << 20);
}

// The queries and results of 512 rows of so many heads outgrow the scratch memory.
TEST_F(EmulatedGpu, ThePoolIsSizedAfterTheLargestStepHasTakenItsMemory) {
  emulator::settings().skips_kernels = true;
  emulator::settings().memory_bytes = 1 << 30;
  const bench::Shape shape{"wide", "llama", 2, 256, 256, 128, 8, 256, 256};
  const gguf::File file = bench::make_synthetic_model({shape, WeightType::kQ8_0}, {}, INT64_MAX);
  const std::shared_ptr<Backend> gpu = cuda::make_backend(0);
  const LoadedModel model =
      load_model(file, {.devices = on_gpu(gpu), .memory = {.reserve_bytes = 16 << 20}});
  emulator::counters() = {};
  run_together(*model.runner, {greedy(2 * kTestGpu.step_tokens, 1, 1)});
  EXPECT_EQ(emulator::counters().allocations, 0);
  EXPECT_NEAR(gpu->free_bytes().value(), 16 << 20, 2 << 20);
}

}  // namespace
}  // namespace ternd::test
