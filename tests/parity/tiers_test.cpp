// Windows and pictures give the same bits through pauses, the RAM tier and the disk tier.

#include <gtest/gtest.h>

#include <deque>
#include <optional>
#include <random>

#include "engine/scheduler/run_step.h"
#include "tests/parity/narrowed_runner.h"
#include "tests/support/generations.h"
#include "tests/support/lone_sequence.h"

namespace ternd::test {
namespace {

// Gives a span random rows that depend only on its digest.
class NoiseProjector final : public PictureEncoder {
 public:
  explicit NoiseProjector(int width) : width_(width) {}

  int lanes() const override { return 2; }
  double work(const MediaSpan& /*span*/) const override { return 1; }
  std::unique_ptr<PictureJob> start(const MediaSpan& span,
                                    std::function<void()> /*on_ready*/) override {
    auto job = std::make_unique<Job>();
    std::mt19937 random(span.digest.front());
    job->rows.resize(size_t{1} * span.rows * width_);
    for (float& value : job->rows) value = static_cast<float>(random() % 101) / 32 - 1.5F;
    return job;
  }

 private:
  struct Job final : PictureJob {
    bool is_ready() const override { return true; }
    double work_left() const override { return left; }
    double advance(double /*work*/) override { return std::exchange(left, 0); }
    std::vector<float> take_rows() override { return std::move(rows); }

    std::vector<float> rows;
    double left = 1;
  };

  int width_;
};

struct TieredSubject {
  const char* architecture;
  const char* variant;
  CacheType cache;
};

class TiersTest : public testing::TestWithParam<TieredSubject> {
 protected:
  static constexpr int kContext = 5 * kPageTokens;

  // Two conversations at once, of two turns each. Each turn brings a picture, and the second one
  // crosses the end of a page. With a disk, the scheduler starts afresh between them.
  BatchRun converse(Runner& runner, bool reuses_cache) {
    NoiseProjector projector(model_.spec.width);
    const SchedulerInputs inputs{.pictures = &projector, .store = runner.store()};
    std::optional<Scheduler> scheduler;
    std::vector requests{greedy(60, 140, 1), sampled(50, 150, 2)};
    BatchRun run;
    for (int turn = 0; turn < 2; ++turn) {
      if (turn == 0 || inputs.store != nullptr) {
        scheduler.emplace(runner.limits(), 2, SpeculationOptions{}, nullptr, inputs);
      }
      std::deque<Sequence> sequences;
      for (GenerationRequest& request : requests) {
        const auto id = static_cast<uint8_t>(2 * turn + sequences.size());
        const auto first = static_cast<Position>(request.prompt.size()) - 45;
        request.media.push_back({.first = first, .rows = 40, .columns = 8, .digest = {id}});
        request.reuse_cache = reuses_cache;
        scheduler->add(sequences.emplace_back(id, request, runner.limits(), now_));
      }
      finish(*scheduler, runner);
      for (size_t i = 0; i < requests.size(); ++i) {
        requests[i] = continued(requests[i], run.outputs.emplace_back(sequences[i].output));
        requests[i].prompt.resize(requests[i].prompt.size() + 80, 1);
        requests[i].max_tokens = 8;
      }
    }
    run.stats = scheduler->stats();
    return run;
  }

  void finish(Scheduler& scheduler, Runner& runner) {
    for (int idle = 0; idle < 2;) {
      scheduler.poll(now_);
      idle = scheduler.has_work() ? 0 : idle + 1;
      if (scheduler.prepare(now_)) run_step(scheduler, runner, [this] { return now_ += 1e-6; });
      ASSERT_TRUE(scheduler.audit());
    }
  }

  LoadedModel load(std::vector<OpenDevice> devices) const {
    return load_model(tiny_.file(), {.devices = std::move(devices),
                                     .memory = {.context = kContext,
                                                .key_type = GetParam().cache,
                                                .value_type = GetParam().cache,
                                                .cache_tokens = 200 * kContext}});
  }

  const TinyFile tiny_{GetParam().architecture, "Q8_0", GetParam().variant};
  const LoadedModel model_ = load(on_cpu());
  double now_ = 0;
};

TEST_P(TiersTest, TheyHaveTheSameBitsOnTwoCards) {
  const LoadedModel dealt = load(on_cards(open_stand_in, {1, 2}));
  ASSERT_EQ(dealt.runner->limits().pipelined_stages, 2);
  cut_every_step(dealt);
  expect_same_bits(converse(*dealt.runner, true), converse(*model_.runner, true));
}

TEST_P(TiersTest, ConversationsWithPicturesHaveTheirColdBits) {
  Runner& runner = *model_.runner;
  const BatchRun cold = converse(runner, /*reuses_cache=*/false);
  ASSERT_EQ(cold.stats.preemptions + cold.stats.cache_hit_tokens, 0);

  NarrowedRunner with_ram(runner, kContext, {.host_pages = 500});
  const BatchRun through_ram = converse(with_ram, true);
  expect_same_bits(through_ram, cold);
  EXPECT_GT(through_ram.stats.preemptions, 0);
  EXPECT_GT(through_ram.stats.host_tier.pages_loaded, 0);
  EXPECT_EQ(through_ram.stats.recomputed_tokens, 0);
  EXPECT_EQ(through_ram.stats.pictures.encoded, 4);

  NarrowedRunner with_disk(runner, kContext, {.has_disk = true});
  const BatchRun through_disk = converse(with_disk, true);
  expect_same_bits(through_disk, cold);
  EXPECT_GT(through_disk.stats.disk_hit_tokens, 0);
}

INSTANTIATE_TEST_SUITE_P(Models, TiersTest,
                         testing::Values(TieredSubject{"gemma3", "plain", CacheType::kTurbo3},
                                         TieredSubject{"gemma4", "experts", CacheType::kF16},
                                         TieredSubject{"qwen35", "plain", CacheType::kTurbo3}),
                         [](const auto& test) { return test.param.architecture; });

}  // namespace
}  // namespace ternd::test
