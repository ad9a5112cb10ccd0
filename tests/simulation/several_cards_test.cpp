// The real plan, runner and scheduler, on cards that take simulated time.

#include <gtest/gtest.h>

#include <cstdio>
#include <deque>
#include <map>

#include "engine/commands/bench/synthetic_model.h"
#include "engine/interface/scheduling_constants.h"
#include "engine/load/model_plan.h"
#include "engine/scheduler/run_step.h"
#include "tests/simulation/timed_card.h"
#include "tests/support/devices.h"

namespace ternd::test {
namespace {

// In bytes a second, of each card's link to the host.
constexpr double kPcie4x16 = 24e9;
constexpr double kPcie4x8 = 12e9;
constexpr double kPcie3x4 = 3e9;
constexpr double kPcie3x1 = 0.8e9;

// Llama 2 7B's shapes at Q4_K, on equal cards of 48 GiB.
class TimedMachine {
 public:
  static constexpr int kSlots = 32;

  TimedMachine(int cards, double link) : runner_(make_runner(cards, link)) {}

  void add(int prompt_tokens, int reply_tokens) {
    const auto id = static_cast<int>(sequences_.size());
    const GenerationRequest request{.prompt = std::vector<Token>(prompt_tokens, id),
                                    .max_tokens = reply_tokens};
    scheduler_.add(sequences_.emplace_back(id, request, runner_->limits(), now_));
  }

  // Gives its seconds, or 0 if there is no work.
  double step() {
    const double start = now_;
    if (scheduler_.prepare(now_)) run_step(scheduler_, *runner_, [this] { return now_; });
    return now_ - start;
  }

  double seconds_to_read(int prompt_tokens) {
    const double start = now_;
    add(prompt_tokens, 1);
    while (step() > 0) {
    }
    return now_ - start;
  }

  // The seconds of a step in which each stream gets a token.
  double seconds_to_decode(int streams, int depth) {
    const std::vector<PageId> pages(depth / kPageTokens + 1);
    const Token token = 0;
    const SampleRequest sample{};
    const StepPlan plan{
        .segments = std::vector<Segment>(streams, {depth, {&token, 1}, pages, {}, {&sample, 1}})};
    const double start = now_;
    runner_->submit(plan);
    runner_->collect();
    return now_ - start;
  }

 private:
  // The first layer's weights serve for all, and the vocabulary is small, so that it loads at once.
  static const gguf::File& file_with(int layers) {
    static std::map<int, gguf::File> files;
    if (files.contains(layers)) return files.at(layers);
    const bench::Shape shape{"7b", "llama", layers, 4096, 11008, 32, 32, 128, 1024};
    return files
        .emplace(layers, bench::make_synthetic_model({shape, WeightType::kQ4_K}, {}, INT64_MAX))
        .first->second;
  }

  std::unique_ptr<ModelRunner> make_runner(int cards, double link) {
    std::vector<DeviceMemory> devices(cards, {kTestGpu, int64_t{48} << 30});
    devices.push_back({cpu_device().info, int64_t{64} << 30});
    const ModelPlan plan = plan_model(file_with(32), {.context = 32768}, {}, devices);
    Backends backends;
    for (int card = 0; card < cards; ++card)
      backends.push_back(std::make_shared<TimedCard>(now_, link));
    Weights weights = load_weights(file_with(1), read_model_spec(file_with(1)), backends,
                                   DeviceLayout::on_one_device(1, 1), {});
    weights.layers.resize(32, WeightsByRole(weights.layers.front()));
    return std::make_unique<ModelRunner>(backends, plan.spec, weights, plan.memory.for_runner());
  }

  double now_ = 0;
  std::unique_ptr<ModelRunner> runner_;
  std::deque<Sequence> sequences_;
  Scheduler scheduler_{runner_->limits(), kSlots, {.max_tokens = 0}, nullptr, {}};
};

// The scheduler learns from a first prompt how large its steps may be.
double prompt_speed_up(int cards, double link, int tokens) {
  const auto seconds_on = [&](int count) {
    TimedMachine machine(count, link);
    machine.seconds_to_read(1024);
    return machine.seconds_to_read(tokens);
  };
  const double ratio = seconds_on(1) / seconds_on(cards);
  std::printf("%d cards, links of %.1f GB/s, %d tokens: %.2f\n", cards, link / 1e9, tokens, ratio);
  return ratio;
}

TEST(SeveralCards, TwoReadALongPrompt1Point7TimesAsFastAsOne) {
  EXPECT_GE(prompt_speed_up(2, kPcie4x16, 8192), 1.7);
  EXPECT_GE(prompt_speed_up(2, kPcie4x8, 8192), 1.7);
}

TEST(SeveralCards, SlowLinksShortPromptsAndAThirdCardStillGain) {
  EXPECT_GE(prompt_speed_up(2, kPcie3x4, 8192), 1.6);
  EXPECT_GE(prompt_speed_up(2, kPcie3x1, 8192), 1.3);
  EXPECT_GE(prompt_speed_up(2, kPcie4x16, 512), 1.2);
  EXPECT_GE(prompt_speed_up(3, kPcie4x16, 8192), 1.75);
}

TEST(SeveralCards, StreamsGoInGroupsOnlyWhereThatIsFaster) {
  TimedMachine one(1, kPcie4x16);
  TimedMachine two(2, kPcie4x16);
  const auto speed_up = [&](int streams, int depth) {
    const double ratio =
        one.seconds_to_decode(streams, depth) / two.seconds_to_decode(streams, depth);
    std::printf("%d streams at depth %d: %.2f\n", streams, depth, ratio);
    return ratio;
  };
  EXPECT_GE(speed_up(16, 4096), 1.15);
  for (const int streams : {1, 2, 8, 32}) EXPECT_GE(speed_up(streams, 256), 0.95);
}

// The steps of the long prompt were collected early, and must not be taken for cheap.
TEST(SeveralCards, AStreamThatJoinsALongPromptGetsShortSteps) {
  TimedMachine machine(2, kPcie3x4);
  machine.add(30000, 1);
  for (int step = 0; step < 12; ++step) machine.step();
  machine.add(1, 100);
  machine.step();
  double longest = 0;
  for (int step = 0; step < 60; ++step) longest = std::max(longest, machine.step());
  EXPECT_LE(longest, kStepLimitSeconds);
  EXPECT_GT(longest, kStepLimitSeconds / 2);
}

}  // namespace
}  // namespace ternd::test
